"""The peer of `benchmarks.turn_cost`: an ordinary python-telegram-bot program.

    python turn_cost_peer.py TOKEN BOT_API_URL MODEL_URL MODEL_NAME

It sends the chat's history to a model server, reads the streamed answer, replies, and stores the
turn in SQLite. Every library keeps its default settings.
"""

import sqlite3
import sys

from openai import AsyncOpenAI
from telegram import Update
from telegram.ext import Application, ContextTypes, MessageHandler, filters

SCHEMA = """
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, chat INTEGER, role TEXT, content TEXT);
CREATE INDEX IF NOT EXISTS messages_by_chat ON messages (chat);
"""


def main(token: str, api_url: str, model_url: str, model_name: str) -> None:
    client = AsyncOpenAI(base_url=model_url, api_key="none")
    database = sqlite3.connect("peer.db")
    database.executescript(SCHEMA)

    async def answer(update: Update, context: ContextTypes.DEFAULT_TYPE) -> None:
        chat, question = update.message.chat_id, update.message.text
        rows = database.execute(
            "SELECT role, content FROM messages WHERE chat = ? ORDER BY id", (chat,)
        )
        messages = [{"role": role, "content": content} for role, content in rows]
        messages.append({"role": "user", "content": question})
        stream = await client.chat.completions.create(
            model=model_name, messages=messages, stream=True
        )
        reply = ""
        async for chunk in stream:
            if chunk.choices:
                reply += chunk.choices[0].delta.content or ""
        await update.message.reply_text(reply)
        with database:
            database.executemany(
                "INSERT INTO messages (chat, role, content) VALUES (?, ?, ?)",
                [(chat, "user", question), (chat, "assistant", reply)],
            )

    application = Application.builder().token(token).base_url(f"{api_url}/bot").build()
    application.add_handler(MessageHandler(filters.TEXT & ~filters.COMMAND, answer))
    application.run_polling()


if __name__ == "__main__":
    main(*sys.argv[1:])
