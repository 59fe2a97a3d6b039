// The number formats, written from their definitions. Nothing here comes from the generator.

// E2M1, doubled to make it whole: a sign, two exponent bits with a bias of 1, and one fraction bit.
function automatic signed [4:0] fp4_doubled(input [3:0] code);
  reg [4:0] size;
  begin
    size = code[2:1] == 0 ? code[0] : (5'd2 + code[0]) << (code[2:1] - 1);
    fp4_doubled = code[3] ? -size : size;
  end
endfunction

function automatic fp8_is_nan(input [7:0] code);
  fp8_is_nan = code == 8'h7f || code == 8'hff;
endfunction

// E4M3 in units of 2^-9, its smallest step: a sign, four exponent bits with a bias of 7, and three fraction bits.
function automatic signed [18:0] fp8_in_steps(input [7:0] code);
  reg [18:0] size;
  begin
    size = code[6:3] == 0 ? code[2:0] : (19'd8 + code[2:0]) << (code[6:3] - 1);
    fp8_in_steps = fp8_is_nan(code) ? 0 : code[7] ? -size : size;
  end
endfunction
