from earwitness.tables.rendering import Grid, latex, markdown, terminal


def test_terminal_aligns_wide_letters_and_spells_out_control_characters():
    grid = Grid("T", ["name", "n"], [["日本", "10"], ["a\x1b\nb", "2"]], ["Note."])
    assert terminal(grid) == "T\nname       n\n--------  --\n日本      10\na\\x1b\\nb   2\nNote.\n"


def test_markdown_keeps_text_as_text():
    lines = markdown(Grid("T", ["a", "n"], [["x|<b>[l](u) _i_ a_b", "[1, 2]"]])).splitlines()
    assert lines[3].endswith("-: |")
    assert lines[4] == r"| x\|\<b\>[l]\(u) \_i\_ a_b | [1, 2] |"


def test_latex_keeps_text_as_text():
    text = latex(Grid("5 %", ["a", "n"], [[r"[\input{x}_&", "1 ± 2"]]))
    assert r"\caption{5 \%.}" in text
    assert r"\begin{tabular}{lr}" in text
    assert r"{}[\textbackslash{}input\{x\}\_\& & 1 $\pm$ 2 \\" in text
