from tests.docs.operator_table import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run `make operators`"
