"""The bodies of macro modules: a model to simulate, or an instance of nano-kpu's own macro."""

from ..common.rom import Rom
from ..common.sram import Macro, SinglePortSram, Sram
from .names import ROM_FOLDER

MODEL_SIGNALS = ("words", "read_word", "merged")
_LINE_BITS = 256

_SRAM_MODEL = """\
  reg [{top_bit}:0] words [0:{last_word}];
  reg [{top_bit}:0] read_word;
{merging}
  always @(posedge clk) begin
    if (we) words[{write_at}] <= {written};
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

_ROM_MODEL = """\
  reg [{top_bit}:0] words [0:{last_word}];

  initial begin
{contents}  end

  assign rdata1 = words[raddr1];
  assign rdata2 = words[raddr2];
"""


def macro_model(macro: Macro) -> str:
    sizes = {"top_bit": macro.width - 1, "last_word": macro.depth - 1}
    if isinstance(macro, Rom):
        lines = (f"    words[{at}] = {_constant(word, macro.width)};\n" for at, word in enumerate(macro.words))
        return _ROM_MODEL.format(contents="".join(lines), **sizes)
    assert isinstance(macro, Sram | SinglePortSram)
    merging = _MERGING.format(lanes=macro.width // 8, **sizes) if macro.has_strobes else ""
    write_at, read_at, check = ("waddr", "raddr", "") if isinstance(macro, Sram) else ("addr", "addr", _ONE_ACCESS)
    written = f"merged(words[{write_at}])" if merging else "wdata"
    return _SRAM_MODEL.format(
        merging=merging, written=written, write_at=write_at, read_at=read_at, check=check, **sizes
    )


def _constant(value: int, width: int) -> str:
    sizes = [(low, min(_LINE_BITS, width - low)) for low in reversed(range(0, width, _LINE_BITS))]
    parts = [f"{size}'h{value >> low & (1 << size) - 1:x}" for low, size in sizes]
    return parts[0] if len(parts) == 1 else "{" + ",\n      ".join(parts) + "}"


def macro_instance(macro: Macro, name: str) -> str:
    sizes, pins = f".DEPTH({macro.depth}), .WIDTH({macro.width})", {port: port for port in macro.signature.members}
    if isinstance(macro, Rom):
        kind = f'msh_rom #({sizes}, .INIT_FILE("{ROM_FOLDER}/{name}.hex"))'
    else:
        kind, pins = f"msh_sram #({sizes})", {"clk": "clk", "wstrb": f"{{{macro.width // 8}{{1'b1}}}}", **pins}
        if address := pins.pop("addr", None):
            pins |= {"waddr": address, "raddr": address}
    connections = ",\n".join(f"    .{pin}({net})" for pin, net in pins.items())
    return f"  {kind} macro (\n{connections}\n  );\n"


def rom_contents(rom: Rom) -> str:
    return "".join(f"{word:0{rom.width // 4}x}\n" for word in rom.words)
