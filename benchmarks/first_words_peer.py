"""The peer of `benchmarks.first_words`: an ordinary bot in front of llama-server.

    python first_words_peer.py TOKEN BOT_API_URL MODEL_URL SYSTEM_PROMPT MAX_TOKENS SLOTS

It waits half a second as Sportello does, shows the first words as a draft at once, and then sends
the whole reply. It pins each chat to one of the server's slots.
"""

import asyncio
import sys
from collections import defaultdict

from openai import AsyncOpenAI
from telegram.ext import Application, MessageHandler, filters


def main(token, api_url, model_url, prompt, max_tokens, slots):
    client = AsyncOpenAI(base_url=model_url, api_key="none")
    histories = defaultdict(lambda: [{"role": "system", "content": prompt}])

    async def answer(update, context):
        chat = update.message.chat_id
        histories[chat].append({"role": "user", "content": update.message.text})
        await asyncio.sleep(0.5)
        thinking = {"enable_thinking": False}
        stream = await client.chat.completions.create(
            model="",
            messages=histories[chat],
            max_tokens=int(max_tokens),
            temperature=0,
            stream=True,
            extra_body={"id_slot": chat % int(slots), "chat_template_kwargs": thinking},
        )
        reply, is_shown = "", False
        async for chunk in stream:
            reply += "".join(choice.delta.content or "" for choice in chunk.choices)
            if reply.strip() and not is_shown:
                is_shown = await context.bot.send_message_draft(chat, update.update_id, reply)
        histories[chat].append({"role": "assistant", "content": reply})
        await update.message.reply_text(reply)

    builder = Application.builder().token(token).base_url(f"{api_url}/bot")
    application = builder.concurrent_updates(True).build()
    application.add_handler(MessageHandler(filters.TEXT, answer))
    application.run_polling()


if __name__ == "__main__":
    main(*sys.argv[1:])
