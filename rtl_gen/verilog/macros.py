"""The bodies of macro modules: a model to simulate, or an instance of nano-kpu's own macro."""

from ..common.rom import Rom
from ..common.sram import Macro, Sram
from .names import ROM_FOLDER

_SRAM_MODEL = """\
  reg [{top_bit}:0] words [0:{last_word}];
  reg [{top_bit}:0] read_word;
{merging}
  always @(posedge clk) begin
    if (we) words[waddr] <= {written};
    if (re) read_word <= words[raddr];
  end

  assign rdata = read_word;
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
        lines = (f"    words[{at}] = {macro.width}'h{word:x};\n" for at, word in enumerate(macro.words))
        return _ROM_MODEL.format(contents="".join(lines), **sizes)
    assert isinstance(macro, Sram)
    merging = _MERGING.format(lanes=macro.width // 8, **sizes) if macro.has_strobes else ""
    return _SRAM_MODEL.format(merging=merging, written="merged(words[waddr])" if merging else "wdata", **sizes)


def macro_instance(macro: Macro, name: str) -> str:
    sizes, pins = f".DEPTH({macro.depth}), .WIDTH({macro.width})", {port: port for port in macro.signature.members}
    if isinstance(macro, Rom):
        kind = f'msh_rom #({sizes}, .INIT_FILE("{ROM_FOLDER}/{name}.hex"))'
    else:
        kind, pins = f"msh_sram #({sizes})", {"clk": "clk", "wstrb": f"{{{macro.width // 8}{{1'b1}}}}", **pins}
    connections = ",\n".join(f"    .{pin}({net})" for pin, net in pins.items())
    return f"  {kind} macro (\n{connections}\n  );\n"


def rom_contents(rom: Rom) -> str:
    return "".join(f"{word:0{rom.width // 4}x}\n" for word in rom.words)
