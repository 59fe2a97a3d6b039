import re

from pyslang import ast, syntax

from kpugen.flows.generation import core_rtl


def test_the_cores_verilog_names_its_opcodes_and_fields_and_slang_accepts_it(small_build):
    files, compilation = core_rtl(small_build()).files, ast.Compilation()
    assert "== OPCODE_SCALAR" in files["core_sequencer.v"]
    assert re.search(r"_op == OP_\w+", files["core_sequencer.v"])
    assert re.search(r"_finish == FINISH_\w+", "".join(files.values()))
    for text in ("`timescale 1ns / 1ps\nmodule bench;\nendmodule\n", *files.values()):
        compilation.addSyntaxTree(syntax.SyntaxTree.fromText(text))
        assert max(map(len, text.splitlines())) <= 160
        assert not re.search(r"\bt\d+\b", text)
    assert [str(each.code) for each in compilation.getAllDiagnostics() if each.isError()] == []
