proc stage {name} {
  puts "== $name"
  set file [open stage.txt w]
  puts $file $name
  close $file
}

proc legalize {} {
  detailed_placement
  check_placement
}

# The half perimeters of the nets between cells, added up.
proc placed_wires_um {} {
  set block [ord::get_db_block]
  set length 0
  foreach net [$block getNets] {
    if {[$net isSpecial] || [llength [$net getITerms]] < 2} continue
    set box [$net getTermBBox]
    incr length [expr {[$box dx] + [$box dy]}]
  }
  return [expr {$length / [$block getDbUnitsPerMicron]}]
}

stage "planning the floor"
set_thread_count [cpu_count]
read_lef rtk-tech.lef
read_lef stdcells.lef
read_liberty cells.lib
if {[dict size $macro_places]} {
  read_lef macros.lef
  read_liberty macros.lib
}
set_cmd_units -time ns -capacitance fF
read_verilog netlist.v
link_design $top
read_def -floorplan_initialize floorplan.def
read_sdc constraints.sdc
source ports.tcl
set data_outputs [all_outputs]
set_wire_rc -signal -layer metal3
set_wire_rc -clock -layer metal5
set_routing_layers -signal metal2-metal10 -clock metal4-metal10
# The detailed router needs much of the lowest layers to reach the pins.
set_global_routing_layer_adjustment metal2-metal3 0.5
set_global_routing_layer_adjustment metal4-metal10 0.15
dict for {instance place} $macro_places {
  place_macro -macro_name $instance -location $place -orientation R0
}
tapcell -tapcell_master WELLTAP_X1 -distance 60

stage "laying the power grid"
add_global_connection -net VDD -pin_pattern {^VDD$} -power
add_global_connection -net VSS -pin_pattern {^VSS$} -ground
global_connect
set_voltage_domain -power VDD -ground VSS
define_pdn_grid -name cells -pins metal7
add_pdn_stripe -grid cells -layer metal1 -width 0.17 -followpins
add_pdn_stripe -grid cells -layer metal4 -width 0.48 -pitch 33.6 -offset 2
add_pdn_stripe -grid cells -layer metal7 -width 0.8 -pitch 12.8 -offset 2
add_pdn_connect -grid cells -layers {metal1 metal4}
add_pdn_connect -grid cells -layers {metal4 metal7}
if {[dict size $macro_places]} {
  define_pdn_grid -name macros -macro -default -halo {2 2}
  add_pdn_connect -grid macros -layers {metal4 metal7}
}
pdngen

stage "placing the cells"
global_placement -density $density -skip_io
set wires_um [placed_wires_um]
puts "placed wires: $wires_um um"
if {$wires_um > $most_wires_um} {
  puts "too dense to route"
  exit 0
}
if {$ports_are_crowded} {
  place_pins -hor_layers {metal3 metal5} -ver_layers {metal4 metal6}
} else {
  place_pins -hor_layers metal5 -ver_layers metal6
}
global_placement -density $density
estimate_parasitics -placement
repair_design
legalize

stage "building the clock tree"
clock_tree_synthesis -root_buf CLKBUF_X3 -buf_list CLKBUF_X3 -sink_clustering_enable -repair_clock_nets
set_propagated_clock [get_clocks clk]
legalize
estimate_parasitics -placement
# The registers outside the ports are taken to hang on a tree as deep as this one.
with_output_to_variable latencies {report_clock_latency -digits 4}
regexp {([\d.]+) +([\d.]+) +latency\n} $latencies line earliest latest
set latency [expr {($earliest + $latest) / 2}]
set_input_delay -max [expr {$input_delay + $latency}] -clock clk $data_inputs
set_input_delay -min [expr {$input_delay + $latest}] -clock clk $data_inputs
set_output_delay [expr {$output_delay - $latency}] -clock clk $data_outputs

stage "repairing the timing"
repair_timing -setup -skip_last_gasp
repair_timing -hold
legalize

stage "routing globally"
global_connect
global_route -congestion_iterations 50 -verbose
estimate_parasitics -global_routing
report_checks -path_delay max -group_path_count 10 -fields {capacitance slew fanout} -digits 4 > timing.rpt
report_checks -path_delay min -digits 4 >> timing.rpt
report_clock_latency -digits 4 >> timing.rpt
report_cell_usage
puts "set-up slack: [worst_slack -max]"
puts "hold slack: [worst_slack -min]"

if {$detailed} {
  stage "routing in detail"
  detailed_route -output_drc violations.rpt -verbose 1
  filler_placement FILLCELL_X*
  global_connect
}

stage "writing the layout"
check_power_grid -net VDD
check_power_grid -net VSS
write_def layout.def
write_verilog -remove_cells {FILLCELL_X* WELLTAP_X1} routed.v
