"""This package answers messages from the files in an agent's `documents` folder."""
