"""The bodies of macro modules: a model to simulate, or an instance of nano-kpu's own macro."""

from ..common.sram import Macro, SinglePortSram, Sram

MODEL_SIGNALS = ("words", "read_word", "merged")

_SRAM_MODEL = """\
  reg [{top_bit}:0] words [0:{last_word}];
  reg [{top_bit}:0] read_word;
{merging}
  always @(posedge clk) begin
    if ({writes}) words[{write_at}] <= {written};
    if (re) read_word <= words[{read_at}];
  end
{check}
  assign rdata = read_word;
"""

_ONE_ACCESS = """
`ifndef SYNTHESIS
`ifndef FORMAL
  always @(posedge clk)
    if (we && re) $fatal(1, "%m: a single-port macro is read and written in one cycle");
`endif
`endif
"""

_MERGING = """
  function [{top_bit}:0] merged(input [{top_bit}:0] old_word);
    integer lane;
    begin
      merged = old_word;
      for (lane = 0; lane < {lanes}; lane = lane + 1)
        if (wstrb[lane]) merged[8*lane +: 8] = wdata[8*lane +: 8];
    end
  endfunction
"""


def macro_model(macro: Macro) -> str:
    sizes = {"top_bit": macro.width - 1, "last_word": macro.depth - 1}
    assert isinstance(macro, Sram | SinglePortSram)
    lanes = macro.width // 8 if macro.has_strobes else 0
    # A single strobe is a scalar, which cannot be indexed.
    writes, merging = "we && wstrb" if lanes == 1 else "we", _MERGING.format(lanes=lanes, **sizes) * (lanes > 1)
    write_at, read_at, check = ("waddr", "raddr", "") if isinstance(macro, Sram) else ("addr", "addr", _ONE_ACCESS)
    written = f"merged(words[{write_at}])" if merging else "wdata"
    return _SRAM_MODEL.format(
        merging=merging, writes=writes, written=written, write_at=write_at, read_at=read_at, check=check, **sizes
    )


def macro_instance(macro: Macro) -> str:
    pins = {
        "clk": "clk",
        "wstrb": f"{{{macro.width // 8}{{1'b1}}}}",
        **{port: port for port in macro.signature.members},
    }
    if address := pins.pop("addr", None):
        pins |= {"waddr": address, "raddr": address}
    connections = ",\n".join(f"    .{pin}({net})" for pin, net in pins.items())
    return f"  msh_sram #(.DEPTH({macro.depth}), .WIDTH({macro.width})) macro (\n{connections}\n  );\n"
