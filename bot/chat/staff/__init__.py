"""This package holds what admins and staff do in the chat: decide, reply, teach and set roles."""
