"""What may name a module or a wire."""

import re

from ...inputs.errors import InputError
from ...inputs.messages import show

MAX_TOP_LENGTH = 64

# IEEE 1800's keywords, since Verilator and many users read every file as SystemVerilog, and Icarus's own.
RESERVED_WORDS = frozenset(
    """
    accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin bind
    bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking cmos
    config const constraint context continue cover covergroup coverpoint cross deassign default defparam design
    disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction endgenerate endgroup
    endinterface endmodule endpackage endprimitive endprogram endproperty endsequence endspecify endtable endtask
    enum event eventually expect export extends extern final first_match for force foreach forever fork forkjoin
    function generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import
    incdir include initial inout input inside instance int integer interconnect interface intersect join join_any
    join_none large let liblist library local localparam logic longint macromodule mailbox matches medium modport
    module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or output package
    packed parameter pmos posedge primitive priority process program property protected pull0 pull1 pulldown pullup
    pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime ref reg
    reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime
    s_until s_until_with scalared semaphore sequence shortint shortreal showcancelled signed small soft solve
    specify specparam static std string strong strong0 strong1 struct super supply0 supply1 sync_accept_on
    sync_reject_on table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1
    triand trior trireg type typedef union unique unique0 unsigned until until_with untyped use uwire var vectored
    virtual void wait wait_order wand weak weak0 weak1 while wildcard wire with within wone wor wreal xnor xor
    """.split()  # noqa: SIM905
)


def check_top_name(name: str, port_names: list[str]) -> None:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        cause = "holds more than ASCII letters, digits and underscores" if name else "is empty"
    elif not name[0].isalpha():
        cause = "does not start with a letter"
    elif name in RESERVED_WORDS:
        cause = "is a Verilog keyword"
    elif name in port_names:
        cause = "is also the name of a port"
    elif "__" in name or name.endswith("_"):
        cause = "would give modules a double underscore, which Verilator reserves"
    elif len(name) > MAX_TOP_LENGTH:
        cause = f"is longer than {MAX_TOP_LENGTH} characters"
    else:
        return
    raise InputError(f"the top name {show(name)!r} {cause}; choose a name such as my_chip")
