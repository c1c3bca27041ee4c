from qcompiler.support.processes import python_child


def test_a_child_does_not_wait_on_its_standard_input(tmp_path):
    """On Windows, importing numpy hangs while another thread reads it."""
    (script := tmp_path / "script.py").write_text("import sys, numpy; print(repr(sys.stdin.read()))")
    with python_child(script, [], tmp_path) as child:
        assert child.communicate(timeout=120)[0].strip() == b"''"
