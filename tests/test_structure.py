"""Limits on the shape of the Go source."""
import re
from collections import defaultdict

from conftest import ROOT

MAX_METHODS = 25


def read_types():
    """Returns the declared methods and the embedded types of each type, both keyed by package.Type."""
    methods, embedded = defaultdict(set), defaultdict(set)
    for path in ROOT.rglob("*.go"):
        if "_asm" in path.parts or path.name.endswith("_test.go"):
            continue
        source = re.sub(r"[ \t]*//.*", "", path.read_text())
        package = re.search(r"^package (\w+)", source, re.M)[1]
        for receiver, method in re.findall(r"^func \((?:\w+ )?\*?(\w+)[^)]*\) (\w+)", source, re.M):
            methods[f"{package}.{receiver}"].add(method)
        for name, body in re.findall(r"^type (\w+)(?:\[.*\])? struct ?\{(.*(?=\}$)|(?s:.*?)^(?=\}))", source, re.M):
            for field in re.findall(r"^\s*\*?([\w.]+)(?:\[.*\])? *(?:`.*)?$", body, re.M):
                embedded[f"{package}.{name}"].add(field if "." in field else f"{package}.{field}")
    return methods, embedded


def test_method_count_including_promoted_methods():
    methods, embedded = read_types()

    def collect_methods(name):
        return methods[name].union(*map(collect_methods, embedded[name]))

    counts = {name: len(collect_methods(name)) for name in {*methods, *embedded}}
    assert counts["fits.Table"] > len(methods["fits.Table"]) > 0  # the parser finds methods, and the embedded HDU
    assert {name: count for name, count in counts.items() if count > MAX_METHODS} == {}
