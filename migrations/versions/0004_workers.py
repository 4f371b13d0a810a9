"""The usual names for columns and states."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COLUMNS = {
    "chats": {"takes_cards": "is_admin_group"},
    "conversations": {"untidy": "needs_warmup"},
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
INDEXED = ("takes_cards", "untidy", "due")
VALUES = [
    ("runs", "state", "held", "suspended"),
    ("runs", "state", "capped", "limit_reached"),
    ("people", "role", "asked", "requested"),
]
EVENT_KEYS = {"place": "chat_key", "sender": "author", "runs_chat": "is_group_admin"}
EVENT_KINDS = {"said": "message", "tapped": "button"}
STAGES = {"doubted": "needs_review"}


def upgrade() -> None:
    _rename(lambda old, new: (old, new))


def downgrade() -> None:
    _rename(lambda old, new: (new, old))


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
    for source, target in turned(STAGES).items():  # These are the results of `refund_stage`.
        op.execute(f"""
            UPDATE steps SET result = '"{target}"' WHERE CAST(result AS text) = '"{source}"'
            AND kind = 'call' AND run_id IN (SELECT id FROM runs WHERE workflow = 'settle_refund')
        """)
    keys, kinds = turned(EVENT_KEYS), turned(EVENT_KINDS)
    _change_events(
        lambda event: (
            {keys.get(key, key): value for key, value in event.items()}
            | {"kind": kinds[event["kind"]]}
        )
    )


def _change_events(change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    connection = op.get_bind()
    store = sa.text("UPDATE inbox SET event = :event WHERE id = :id")
    waiting = sa.text("SELECT id, event FROM inbox WHERE NOT handled")
    for number, event in connection.execute(waiting).all():
        connection.execute(store, {"id": number, "event": json.dumps(change(json.loads(event)))})
