"""Checks signatures against a schema: validate.py SCHEMA SIGNATURE..."""

import json
import pathlib
import sys

from jsonschema import Draft202012Validator

schema, *signatures = (json.loads(pathlib.Path(name).read_text()) for name in sys.argv[1:])
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)
for signature in signatures:
    validator.validate(signature)

# The schema must be strict enough to notice a field that it was never told of.
signatures[0]["entries"][0]["steps"][0]["undocumented"] = 1
assert not validator.is_valid(signatures[0])
