import pytest

#: By marks: a `transactional_db` that is asked for by `getfixturevalue` still gives a transaction.
in_and_out_of_a_transaction = pytest.mark.parametrize(
    "is_atomic",
    [
        pytest.param(True, marks=pytest.mark.django_db),
        pytest.param(False, marks=pytest.mark.django_db(transaction=True)),
    ],
)
