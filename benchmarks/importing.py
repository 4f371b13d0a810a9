"""Time and peak memory of `sportello orders import`, start-up included, on generated files.

The peak is that of the command or of its parser's process, whichever is higher.

python benchmarks/importing.py [ORDERS...]
"""

import asyncio
import csv
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

COMMAND = [str(Path(sys.executable).with_name("sportello")), "orders", "import"]


def orders(count):
    for n in range(count):
        cents = 500 + n * 7919 % 250_000
        yield (
            1000 + n,
            f"customer{n}@example.com",
            cents / 100,
            date(2025, 1, 1) + timedelta(n % 700),
        )


def plain(count):
    yield "id", "email", "total", "currency", "delivered_on"
    for number, email, total, day in orders(count):
        yield number, email, total, "EUR", day


def hand_kept(count):
    yield "Ordine", "E-mail", "Importo", "Data di consegna"
    for number, email, total, day in orders(count):
        yield number, email, f"{total:,.2f} €".translate({44: ".", 46: ","}), f"{day:%d/%m/%Y}"


def shopify(count):
    """79 columns, and two items to an order."""
    yield (
        *("Name", "Email", "Created at", "Lineitem quantity", "Lineitem name", "Lineitem price"),
        *("Financial Status", "Paid at", "Fulfilled at", "Currency", "Shipping", "Total"),
        *("Refunded Amount", "Cancelled at", *(f"Other {n}" for n in range(65))),
    )
    for number, email, total, day in orders(count):
        at = f"{day} {number // 3600 % 24:02}:{number // 60 % 60:02}:{number % 60:02} +0100"
        line = f"#{number}", email, at, 1, f"Product {number % 300}", f"{total / 2:.2f}"
        order = "paid", at, at, "EUR", "0.00", f"{total:.2f}", "0.00", ""
        yield *line, *order, *["Some address"] * 20, *[""] * 45
        yield *line, *[""] * 73


FILES = {
    "plain.csv": plain,
    "hand-kept.csv": hand_kept,
    "shopify.csv": shopify,
    "plain.xlsx": plain,
}


def write(path, count):
    rows = FILES[path.name](count)
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path)


def command(path, count):
    env = {**os.environ, "SPORTELLO_HOME": str(path.parent), "SPORTELLO_DATABASE_URL": ""}
    started = time.perf_counter()
    process = subprocess.Popen([*COMMAND, path], env=env, cwd=path.parent, stdout=subprocess.PIPE)
    said = process.stdout.read().decode()
    usage = os.wait4(process.pid, 0)[2]
    assert said.startswith(f"Imported {count} orders"), said
    megabytes = usage.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**3)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def lock_seconds(path):
    from bot.shop.orders.importing import read, save
    from bot.store.connect import open_database

    async def timed(parsed):
        async with open_database(path.with_name("lock.db")) as database:
            started = time.perf_counter()
            async with database.write() as tx:
                await save(tx, parsed)
            return time.perf_counter() - started

    return asyncio.run(timed(read(path.read_bytes(), path.name)))


def main():
    print("| File | Orders | MB | Seconds | CPU seconds | Peak MB | Write lock, seconds |")
    print("| --- " * 7 + "|")
    # The heavy work is done elsewhere, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as aside:
        for name in FILES:
            for count in map(int, sys.argv[1:] or (10_000, 100_000)):
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, name)
                    aside.submit(write, path, count).result()
                    wall, cpu, peak = command(path, count)
                    lock = aside.submit(lock_seconds, path).result()
                    print(
                        f"| {name} | {count:,} | {path.stat().st_size / 10**6:.1f} | {wall:.1f} "
                        f"| {cpu:.1f} | {peak:.0f} | {lock:.2f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
