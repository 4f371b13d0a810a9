"""The personal assistant: reminders, links, facts and sums, built on `bot.api`."""
