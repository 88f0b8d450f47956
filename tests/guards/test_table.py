import re

from .table import DATABASES, ROOT, read_guards


def problems_of(guard):
    try:
        source = (ROOT / guard.file).read_text("utf-8")
        if guard.taken_out_of(source) == source:
            yield "Its replacement changes nothing."
        file, name = guard.test.partition("[")[0].split("::")
        if not re.search(rf"^(async )?def {name}\(", (ROOT / file).read_text("utf-8"), re.M):
            yield f"{file} has no {name}."
    except (FileNotFoundError, LookupError, SyntaxError) as error:
        yield str(error)
    if guard.database not in DATABASES:
        yield f"No database is named {guard.database}."


def test_each_guard_is_where_the_table_says_and_its_test_exists():
    guards = read_guards()
    assert guards
    assert [(guard.name, problem) for guard in guards for problem in problems_of(guard)] == []
