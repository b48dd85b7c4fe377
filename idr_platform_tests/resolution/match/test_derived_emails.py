import pytest

from idr_platform_tests.resolution.match.frames import explain_records


def explain_people(*people):
    roles = ("first_name", "last_name", "email")
    return explain_records(*(dict(zip(roles, person.split(), strict=True)) for person in people))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Jeffrey Rose jeffrey.rose@gmail.com", "Jeffrey Howe jeffrey.howe@gmail.com"),
        ("Sarah Hall sarah.hall@gmail.com", "Sarah Hill sarah.hill@gmail.com"),
        ("Mario Pellerin mariopellerin@gmail.com", "Maria Pellerin mariapellerin@gmail.com"),
        ("Sarah Hall sarah.hall@school12.edu", "Sarah Hall sarah.hall@school13.edu"),
        ("Sarah Hall sarah.hall61@gmail.com", "Sarah Hall sarah.hall40@gmail.com"),
    ],
)
def test_emails_that_repeat_the_names_add_no_evidence(left, right):
    explanation = explain_people(left, right)

    assert {each.field: each.weight for each in explanation.contributions}["email"] < 0
    assert explanation.probability < 0.5


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Sarah Hall sarah.hall@gmail.com", "Sarah Hall sarah.hlal@gmail.com"),
        ("Sarah Hall sarah.hall@gmail.com", "Sarah Hill sarah.hall@gmial.com"),
    ],
)
def test_typo_in_email_alone_is_evidence(left, right):
    assert explain_people(left, right).probability > 0.95
