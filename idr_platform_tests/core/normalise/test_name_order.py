import polars as pl
import pytest

from idr_platform.core.normalise.agreement import compare_given_names
from idr_platform.core.normalise.name_order import parse_full_name, parse_full_names
from idr_platform.core.normalise.surnames import compare_surnames
from idr_platform.core.normalise.text_repair import repair_text_column
from idr_platform.core.normalise.titles import infer_title_genders

EXPECTED_PARTS = {
    "Ветров Игорь Олегович": ("Игорь", "Олегович", "Ветров"),
    "Игорь Олегович Ветров": ("Игорь", "Олегович", "Ветров"),
    "Ветрова Ольга": ("Ольга", None, "Ветрова"),
    "Ветров И. О.": ("И.", "О.", "Ветров"),
    "Ivanov Sergei Petrovich": ("Sergei", "Petrovich", "Ivanov"),
    "John Paul Markovich": ("John", "Paul", "Markovich"),
    "Nguyễn Văn Hùng": ("Hùng", "Văn", "Nguyễn"),
    "Lê Thị Mai": ("Mai", "Thị", "Lê"),
    "Hung Nguyen": ("Hung", None, "Nguyen"),
    "LE GALL Thierry": ("Thierry", None, "LE GALL"),
    "Mme MARCHAL Hélène": ("Hélène", None, "MARCHAL"),
    "JOHN Smith": ("JOHN", None, "Smith"),
    "JK Rowling": ("JK", None, "Rowling"),
    "Kim Min-jun": ("Min-jun", None, "Kim"),
    "Kim Lane": ("Kim", None, "Lane"),
    "Chen Mei Ling": ("Mei Ling", None, "Chen"),
    "Wei Zhang": ("Wei", None, "Zhang"),
    "Abdul Rahman Qureshi": ("Abdul Rahman", None, "Qureshi"),
    "Herr Dr. med. Hans Müller": ("Hans", None, "Müller"),
    "Datuk Ahmad bin Ali": ("Ahmad", None, "bin Ali"),
    "Smt. Deshmukh": (None, None, "Deshmukh"),
    "Mr. and Mrs. Brad Lowrie": ("Brad", None, "Lowrie"),
    "Prince Osei Tutu": ("Prince", "Osei", "Tutu"),
    "山田太郎様": ("太郎", None, "山田"),
}


@pytest.mark.parametrize("name_order", ["", "given_first"])
def test_parse_full_names_follows_the_evidence_in_each_value(name_order):
    parts = parse_full_names(pl.Series(list(EXPECTED_PARTS)), name_order).rows()

    assert {text: row[:3] for text, row in zip(EXPECTED_PARTS, parts, strict=True)} == EXPECTED_PARTS
    assert parts == [parse_full_name(text, name_order) for text in EXPECTED_PARTS]


def test_parse_full_names_with_family_first_order():
    names = pl.Series(["Kovács János Péter", "van der Berg Jan", "Thierry MARCHAL", "Pell, Oona", None])

    assert [row[:3] for row in parse_full_names(names, "family_first").rows()] == [
        ("János", "Péter", "Kovács"),
        ("Jan", None, "van der Berg"),
        ("Thierry", None, "MARCHAL"),
        ("Oona", None, "Pell"),
        (None, None, None),
    ]


def test_repair_text_column_changes_only_damaged_text():
    repairs = {"RenÃ©": "René", "Ã‰milie": "Émilie", "ÐžÐ»ÑŒÐ³Ð°": "Ольга", "ﾐﾂﾞｷ": "ミヅキ"}
    intact = ["JOÃO", "Tomáš", "1º andar", None]

    assert repair_text_column(pl.Series([*repairs, *intact])).to_list() == [*repairs.values(), *intact]


def test_infer_title_genders_ignores_couples_and_names():
    values = pl.Series(["Mr J Pell", "Frau", "Mr. and Mrs. Pell", "Dr Pell", "Missy Pell", None])

    assert infer_title_genders(values).to_list() == ["male", "female", None, None, None, None]


@pytest.mark.parametrize(
    ("compare", "left", "right", "expected"),
    [
        (compare_given_names, "beth", "bethany", "agree"),
        (compare_given_names, "matt", "natthew", "agree"),
        (compare_given_names, "paul", "pauline", "differ"),
        (compare_given_names, "xiaoming", "xiaoping", "differ"),
        (compare_surnames, "garcia", "garcia lopez", "agree"),
        (compare_surnames, "ветрова", "vetrov", "agree"),
        (compare_surnames, "hall", "hill", "differ"),
        (compare_surnames, "林", "hayashi", "fits"),
    ],
)
def test_name_comparisons_are_symmetric(compare, left, right, expected):
    assert compare(left, right) == compare(right, left) == expected
