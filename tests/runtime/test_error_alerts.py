"""A background service is started again after an error."""

import pytest

from bot.runtime.recovery.error_alerts import keep_running
from bot.store.database import StoreUnavailable
from bot.store.tables import Outgoing


@pytest.mark.parametrize("in_a_task_group", [False, True])
async def test_a_database_outage_is_not_reported_as_the_bots_own_error(
    bench, caplog, in_a_task_group
):
    await bench.start()
    outage = StoreUnavailable(ConnectionError("the server is away"))
    errors = [ExceptionGroup("tasks", [outage]) if in_a_task_group else outage]
    starts = []

    async def service():
        starts.append(None)
        if errors:
            raise errors.pop()

    await keep_running(bench.db, service)
    assert len(starts) == 2
    assert "the server is away" in caplog.text and "Traceback" not in caplog.text
    assert not [x for x in await bench.rows(Outgoing) if str(x.tag).startswith("error:")]
