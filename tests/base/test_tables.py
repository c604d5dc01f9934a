"""Results as text."""

import pytest

from fastml._base.tables import Table


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\t"])
def test_a_name_with_a_line_break_keeps_to_its_row(gap):
    table = Table("Fit", ["", "value"], [[f"net{gap}pay", 1.5], ["age", 2]])
    assert table.text().splitlines() == ["Fit", "         value", "net pay    1.5", "age          2"]
