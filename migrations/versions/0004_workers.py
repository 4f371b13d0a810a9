"""Timers, text ids for people, chats and messages, and the usual names for columns and states."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COLUMNS = {
    "chats": {"takes_cards": "is_admin_group"},
    "messages": {"material": "retrieved_text"},
    "outbox": {
        "passing": "transient",
        "due": "pending",
        "withdrawn": "deleted",
        "enclosure": "file",
    },
    "refunds": {"elsewhere": "external_refunded", "doubted": "needs_review"},
    "runs": {
        "goal": "input_text",
        "unread": "pending_attachments",
        "asides": "unrelated_messages",
        "follows": "parent_approval_id",
    },
    "steps": {
        "choice": "payload",
        "tokens_read": "prompt_tokens",
        "tokens_reused": "cached_tokens",
        "tokens_written": "completion_tokens",
    },
}
INDEXED = ("takes_cards", "due")
VALUES = [
    ("runs", "state", "held", "suspended"),
    ("runs", "state", "capped", "limit_reached"),
    ("people", "role", "asked", "requested"),
]
EVENT_KEYS = {"place": "chat_key", "sender": "author", "runs_chat": "is_group_admin"}
EVENT_KINDS = {"said": "message", "tapped": "button"}

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIMERS = {
    "approval_reminder": ("approvals", "remind_at", "verdict = 'pending'"),
    "handoff_reminder": ("handoffs", "remind_at", "true"),
    "retry": ("runs", "wake_at", "true"),
}
"""For each kind of timer: the table and column that held its time, and the rows that count."""
# The first release refused an owner's tool or workflow that had one of these names.
BUILTIN_TOOLS = """
    ask_admins await_gateway calculator call_person check_code count_context current_time
    give_verdict import_orders is_my_order list_agents my_orders my_refunds preview_orders
    prove_order quote_refund read_agent read_amendment read_books refund_policy refund_stage
    request_refund send_answer send_books send_email track_order write_agent""".split()  # noqa: SIM905
BUILTIN_WORKFLOWS = """
    answer_user decide_in_words edit_agent human order_status policy refund refund_status refunds
    settle_refund show_context upload_orders""".split()  # noqa: SIM905
FLAGS = {
    ("conversations", "has_documents"): "id IN (SELECT conversation_id FROM documents)",
    ("handoffs", "unanswered"): "remind_at IS NOT NULL",
    ("runs", "builtin_workflow"): f"workflow IN {tuple(BUILTIN_WORKFLOWS)}",
    ("runs", "has_status_line"): "state IN ('queued', 'ready', 'asking', 'suspended')",
}
"""The new flags, and the rows in which each is true."""
BATCH = 1000


def upgrade() -> None:
    _rename(lambda old, new: (old, new))
    for (table, flag), condition in FLAGS.items():
        op.add_column(table, sa.Column(flag, sa.Boolean(), nullable=False, server_default="0"))
        op.execute(f"UPDATE {table} SET {flag} = true WHERE {condition}")
    op.create_table(
        "erased_proofs",
        sa.Column("order_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("order_id", name="pk_erased_proofs"),
    )
    _add_timers()
    _add_text_ids()
    _mark_builtin_calls(True)
    op.drop_index("ix_conversations_untidy")
    op.drop_column("conversations", "untidy")
    op.drop_index("ix_outbox_pending")
    op.create_index("ix_outbox_pending_chat_id", "outbox", ["pending", "chat_id"])


def downgrade() -> None:
    op.drop_index("ix_outbox_pending_chat_id")
    op.create_index("ix_outbox_pending", "outbox", ["pending"])
    untidy = sa.Column("untidy", sa.Boolean(), nullable=False, server_default="0")
    op.add_column("conversations", untidy)
    op.create_index("ix_conversations_untidy", "conversations", ["untidy"])
    _mark_builtin_calls(False)
    _drop_text_ids()
    _drop_timers()
    op.drop_table("erased_proofs")
    for table, flag in FLAGS:
        op.drop_column(table, flag)
    _rename(lambda old, new: (new, old))


def _add_timers() -> None:
    op.create_table(
        "timers",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "subject_id", name="pk_timers"),
    )
    op.create_index("ix_timers_due_at", "timers", ["due_at"])
    expiry = {"approval_expiry": ("approvals", "expires_at", "verdict = 'pending'")}
    for kind, (table, column, condition) in (TIMERS | expiry).items():
        op.execute(f"""
            INSERT INTO timers SELECT '{kind}', id, {column} FROM {table}
            WHERE {column} IS NOT NULL AND {condition}""")
    op.drop_index("ix_runs_wake_at")
    for table, column, _ in TIMERS.values():
        op.drop_column(table, column)


def _drop_timers() -> None:
    for kind, (table, column, _) in TIMERS.items():
        op.add_column(table, sa.Column(column, sa.DateTime()))
        op.execute(f"""
            UPDATE {table} SET {column} =
            (SELECT due_at FROM timers WHERE kind = '{kind}' AND timers.subject_id = {table}.id)""")
    op.create_index("ix_runs_wake_at", "runs", ["wake_at"])
    op.drop_table("timers")


def _add_text_ids() -> None:
    op.add_column("people", sa.Column("external_id", sa.Text(), nullable=False, server_default=""))
    op.execute("UPDATE people SET external_id = CAST(id AS text)")
    op.create_index(
        "ix_people_channel_external_id", "people", ["channel", "external_id"], unique=True
    )
    _retype_chats("address", "external_id", sa.Text())
    _retype_remote_ids(sa.Text())
    for name, kind in ("channel", sa.Text()), ("external_id", sa.Text()), ("topic", INTEGER):
        op.add_column("inbox", sa.Column(name, kind, nullable=False, server_default="0"))
    op.drop_column("inbox", "address")
    op.drop_index("ix_inbox_handled")
    op.create_index("ix_inbox_handled_external_id", "inbox", ["handled", "external_id"])

    def change(event: dict[str, Any]) -> dict[str, Any]:
        chat, author = event["chat_key"], event["author"]
        key = {
            "channel": chat["channel"],
            "external_id": str(chat["address"]),
            "topic": chat["topic"],
        }
        event |= {"chat_key": [*key.values()], "private": chat["private"]}
        event["author"] = author | {"id": str(author["id"])}
        return key

    _change_events(change)


def _drop_text_ids() -> None:
    op.drop_index("ix_inbox_handled_external_id")
    op.create_index("ix_inbox_handled", "inbox", ["handled"])
    op.add_column("inbox", sa.Column("address", INTEGER, nullable=False, server_default="0"))

    def change(event: dict[str, Any]) -> dict[str, Any]:
        (channel, external_id, topic), author = event["chat_key"], event["author"]
        chat = {"channel": channel, "address": int(external_id), "topic": topic}
        event["chat_key"] = chat | {"private": event.pop("private")}
        event["author"] = author | {"id": int(author["id"])}
        return {"address": int(external_id)}

    _change_events(change)
    for name in "channel", "external_id", "topic":
        op.drop_column("inbox", name)
    _retype_remote_ids(INTEGER)
    _retype_chats("external_id", "address", INTEGER)
    op.drop_index("ix_people_channel_external_id")
    op.drop_column("people", "external_id")


def _retype_chats(old: str, new: str, kind: sa.types.TypeEngine[Any]) -> None:
    connection = op.get_bind()
    unique = f"uq_chats_channel_{new}_topic"
    if connection.dialect.name == "postgresql":
        cast = f"CAST({old} AS {kind.compile(connection.dialect)})"
        op.alter_column("chats", old, type_=kind, postgresql_using=cast, new_column_name=new)
        op.execute(f"ALTER TABLE chats RENAME CONSTRAINT uq_chats_channel_{old}_topic TO {unique}")
        return
    # SQLite changes a type only by making the table again. Other tables' rows refer to it.
    op.execute("PRAGMA defer_foreign_keys = ON")
    columns = (
        "id, channel, {}, topic, private, language, is_admin_group, unreachable, cards_admin_id"
    )
    op.execute(f"CREATE TABLE old_chats AS SELECT {columns.format(old)} FROM chats")
    op.drop_table("chats")
    op.create_table(
        "chats",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column(new, kind, nullable=False),
        sa.Column("topic", INTEGER, nullable=False),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("is_admin_group", sa.Boolean(), nullable=False),
        sa.Column("unreachable", sa.Text()),
        sa.Column("cards_admin_id", INTEGER),
        sa.PrimaryKeyConstraint("id", name="pk_chats"),
        sa.UniqueConstraint("channel", new, "topic", name=unique),
    )
    op.create_index("ix_chats_is_admin_group", "chats", ["is_admin_group"])
    op.execute("INSERT INTO chats SELECT * FROM old_chats")
    op.drop_table("old_chats")


def _retype_remote_ids(kind: sa.types.TypeEngine[Any]) -> None:
    op.drop_index("ix_outbox_chat_id_remote_id")
    op.execute("ALTER TABLE outbox RENAME COLUMN remote_id TO old_remote_id")
    op.add_column("outbox", sa.Column("remote_id", kind))
    target = kind.compile(op.get_bind().dialect)
    op.execute(f"UPDATE outbox SET remote_id = CAST(old_remote_id AS {target})")
    op.drop_column("outbox", "old_remote_id")
    op.create_index("ix_outbox_chat_id_remote_id", "outbox", ["chat_id", "remote_id"])


def _mark_builtin_calls(marked: bool) -> None:
    steps = sa.table("steps", sa.column("id"), sa.column("kind"), sa.column("payload", sa.JSON))
    calls = sa.select(steps.c.id, steps.c.payload).filter_by(kind="call").order_by(steps.c.id)
    connection, last = op.get_bind(), 0
    while rows := connection.execute(calls.where(steps.c.id > last).limit(BATCH)).all():
        for last, payload in rows:
            if payload["name"] in BUILTIN_TOOLS:
                payload.pop("builtin", None)
                changed = payload | {"builtin": True} if marked else payload
                connection.execute(steps.update().filter_by(id=last).values(payload=changed))


def _rename(direction: Callable[[str, str], tuple[str, str]]) -> None:
    """`direction` turns a pair of old and new name into the pair of source and target."""

    def turned(names: dict[str, str]) -> dict[str, str]:
        return dict(direction(*pair) for pair in names.items())

    op.rename_table(*direction("contacts", "channel_heartbeats"))
    for table, names in COLUMNS.items():
        for old, new in names.items():
            source, target = direction(old, new)
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{source}" TO "{target}"')
            if old in INDEXED:
                op.drop_index(f"ix_{table}_{source}")
                op.create_index(f"ix_{table}_{target}", table, [target])
    for table, column, *pair in VALUES:
        source, target = direction(*pair)
        op.execute(f"UPDATE {table} SET {column} = '{target}' WHERE {column} = '{source}'")
    keys, kinds = turned(EVENT_KEYS), turned(EVENT_KINDS)

    def change(event: dict[str, Any]) -> dict[str, Any]:
        for source in keys.keys() & event.keys():
            event[keys[source]] = event.pop(source)
        event["kind"] = kinds[event["kind"]]
        return {}

    _change_events(change)


def _change_events(change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """`change` edits an unhandled event in place, and returns values for its row's columns."""
    connection = op.get_bind()
    waiting = sa.text("SELECT id, event FROM inbox WHERE NOT handled")
    for number, stored in connection.execute(waiting).all():
        event = json.loads(stored)
        values = change(event) | {"event": json.dumps(event)}
        columns = ", ".join(f"{name} = :{name}" for name in values)
        store = sa.text(f"UPDATE inbox SET {columns} WHERE id = :id")
        connection.execute(store, {"id": number, **values})
