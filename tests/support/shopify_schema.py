"""Shopify's own Admin API schema, from its npm package. It is cached outside the checkout."""

import gzip
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock
from graphql import NoDeprecatedCustomRule, build_client_schema, parse, specified_rules, validate

from bot.shop.gateways.shopify.api import VERSION

PACKAGE = "@shopify/dev-mcp@1.16.0"
FILE = platformdirs.user_cache_path("sportello") / "shopify" / f"admin_{VERSION}.json.gz"


class Schema:
    def __init__(self, introspection):
        # Without `assume_valid`, graphql-core rejects the schema itself.
        self.executable = build_client_schema(introspection, assume_valid=True)
        self._types = {each["name"]: each for each in introspection["__schema"]["types"]}
        self.checked = cache(self._checked)
        self.rules = cache(self._rules)

    def _checked(self, text):
        """Return the parsed document and its errors. A deprecated field is an error."""
        document = parse(text)
        rules = [*specified_rules, NoDeprecatedCustomRule]
        return document, validate(self.executable, document, rules)

    def _rules(self, parent, name, returned):
        """Return the scopes of which a field needs one, and whether it is protected data."""
        field = next(each for each in self._types[parent]["fields"] if each["name"] == name)
        kind = self._types[returned.removesuffix("Connection")]
        scopes = re.findall(r"`(\w+)` access scope", field.get("requiredAccess") or "")
        scopes = scopes or re.findall(r"`(\w+)` access scope", kind.get("requiredAccess") or "")
        scopes = {each if re.match("read_|write_", each) else f"write_{each}" for each in scopes}
        return scopes, bool(field.get("isProtected"))


def load():
    FILE.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(FILE.with_suffix(".lock")):
        if not FILE.exists():
            _fetch()
    return Schema(json.loads(gzip.decompress(FILE.read_bytes()))["data"])


def _fetch():
    """`npm pack` checks the download against the registry's digest, and runs none of its code."""
    with tempfile.TemporaryDirectory(dir=FILE.parent) as folder:
        command = [shutil.which("npm"), "pack", "--silent", "--ignore-scripts", PACKAGE]
        subprocess.run(command, cwd=folder, check=True, timeout=300)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
            whole = Path(folder, FILE.name)
            whole.write_bytes(package.extractfile(f"package/dist/data/{FILE.name}").read())
        whole.replace(FILE)
