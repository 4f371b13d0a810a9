"""Sets up the shop for a trial: the sample orders, and the case's own orders and policy."""

import csv
import io
import re
import shutil
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, update

from bot.cli.evaluation.cases import Case
from bot.clock import now
from bot.shop.orders import importing, samples
from bot.shop.refunds import policy_file
from bot.store.base import Base
from bot.store.database import Database
from bot.store.tables import UNFINISHED, Approval, Run, RunState, Verdict

_RELATIVE_DATE = re.compile(r"today([+-]\d{1,4})?")


async def reset(db: Database, case: Case) -> None:
    mappers = Base.registry.mappers
    shops = {m.local_table for m in mappers if m.class_.__module__.startswith("bot.shop")}
    async with db.write() as tx:
        # The requests and tasks of earlier trials would refer to refunds that are gone.
        undecided = update(Approval).filter_by(verdict=Verdict.PENDING)
        await tx.execute(undecided.values(verdict=Verdict.CANCELLED))
        await tx.execute(
            update(Run).where(Run.state.in_(UNFINISHED)).values(state=RunState.STOPPED)
        )
        for table in reversed(Base.metadata.sorted_tables):
            if table in shops:
                await tx.execute(delete(table))
        await samples.add_samples(tx)
    await import_orders(db, case, case.orders)


def set_policy(scratch: Path, owners_home: Path, case: Case) -> None:
    """Give the trial the case's policy, or else the owner's."""
    (path := scratch / policy_file.FILE).unlink(missing_ok=True)
    if case.policy is not None:
        path.write_text(case.policy, encoding="utf-8")
    elif (owners := owners_home / policy_file.FILE).exists():
        shutil.copy(owners, path)


async def import_orders(db: Database, case: Case, rows: Sequence[Mapping[str, str]]) -> None:
    if rows:
        parsed = parse_orders(case, rows)
        async with db.write() as tx:
            await importing.save(tx, parsed)


def parse_orders(case: Case, rows: Sequence[Mapping[str, str]]) -> importing.Parsed:
    """Read the rows as an order file, in which a date may be written as `today-5`."""
    file = io.StringIO()
    writer = csv.DictWriter(file, [*dict.fromkeys(heading for row in rows for heading in row)])
    writer.writeheader()
    writer.writerows({heading: _cell(value) for heading, value in row.items()} for row in rows)
    return importing.read(file.getvalue().encode(), f"The orders of the case {case.id}")


def _cell(value: str) -> str:
    if found := _RELATIVE_DATE.fullmatch(value):
        return str(policy_file.RefundPolicy().day_of(now()) + timedelta(int(found[1] or 0)))
    return value
