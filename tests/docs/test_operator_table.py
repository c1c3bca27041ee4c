import pytest

from tests.docs.operator_table import PAGE, page
from tests.models import older_than


@pytest.mark.skipif(older_than("onnx", "1.24") or older_than("onnxruntime", "1.32"), reason="it lists newer ops")
def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run `make operators`"
