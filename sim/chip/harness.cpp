// Runs a chip on images, one after another with no reset between, against the benchmark's memory.
// usage: simulation LATENCY JITTER STALL_PERCENT SEED PATIENCE KEEP_ROWS IMAGE...
// For each IMAGE it writes IMAGE.out (memory afterwards), .cycles, .rows and .json.

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "Vtop.h"
#include "chip.h"
#include "verilated.h"
#include "verilated_syms.h"

using Bytes = std::vector<uint8_t>;

struct Timing {
    uint64_t latency, jitter, stall_percent, patience;
};

struct Reply {
    uint64_t due;
    uint8_t data[PORT_BYTES];
};

struct Cycle {
    uint32_t step;
    uint8_t wait, busy;
    bool reads, writes;
};

struct Outcome {
    uint64_t cycles = 0, reads = 0, writes = 0, last_write = 0;
    uint32_t response = 0;
    std::string failure;
};

// A signal of the top module that no port shows.
class Probe {
public:
    Probe(VerilatedContext& context, const char* name) {
        const VerilatedVar* variable = context.scopeFind("TOP." TOP_NAME)->varFind(name);
        data = static_cast<const char*>(variable->datap());
        size = variable->totalSize();
    }
    uint32_t value() const {
        uint32_t result = 0;
        std::memcpy(&result, data, std::min(size, sizeof result));
        return result;
    }
    const char* data;
    size_t size;
};

class Bench {
public:
    Bench(VerilatedContext& context, Timing timing, uint64_t seed, bool keep_rows)
        : chip(&context), timing(timing), random(seed), keep_rows(keep_rows),
          step(context, "core_trace_step"), wait(context, "core_trace_wait"), busy(context, "core_busy"),
          finishes(context, "core_trace_finishes"), finished_step(context, "core_trace_finished_step"),
          row(context, "core_trace_row") {
        chip.rst_n = chip.cmd_valid = chip.rsp_ready = chip.mem_req_ready = chip.mem_rsp_valid = 0;
        for (int cycle = 0; cycle < RESET_CYCLES; cycle++) {
            settle();
            tick();
        }
        chip.rst_n = 1;
    }

    Outcome run(Bytes& memory, std::ofstream& cycles, std::ofstream& rows) {
        Outcome outcome;
        std::deque<Reply> replies;
        Bytes waiting_request;
        chip.cmd_valid = 1;
        chip.cmd_data = START_COMMAND;
        for (uint64_t now = 0, quiet = 0; outcome.failure.empty(); now++) {
            chip.rsp_ready = 1;
            chip.mem_req_ready = random() % 100 >= timing.stall_percent;
            chip.mem_rsp_valid = !replies.empty() && replies.front().due <= now;
            if (chip.mem_rsp_valid) std::memcpy(bytes(chip.mem_rsp_rdata), replies.front().data, PORT_BYTES);
            settle();

            if (!waiting_request.empty() && waiting_request != request())
                outcome.failure = "a request changed before it was accepted";
            waiting_request = chip.mem_req_valid && !chip.mem_req_ready ? request() : Bytes();
            const bool asks = chip.mem_req_valid && chip.mem_req_ready, starts = chip.cmd_valid && chip.cmd_ready;
            const bool running = !chip.cmd_valid, answers = chip.rsp_valid;
            if (chip.mem_rsp_valid && chip.mem_rsp_ready) replies.pop_front();
            if (asks) serve(memory, now, replies, outcome);
            if (running) record(cycles, rows, asks);
            outcome.cycles += running;
            if (answers) {
                outcome.response = chip.rsp_data;
                if (!running) outcome.failure = "the chip answered before any command";
                if (asks || !replies.empty()) outcome.failure = "the chip answered with a request still open";
            }
            quiet = asks ? 0 : quiet + 1;
            if (quiet > timing.patience) outcome.failure = "the chip hung";
            tick();
            if (starts) chip.cmd_valid = 0;
            if (answers) break;
        }
        return outcome;
    }

private:
    template <class Port> static uint8_t* bytes(Port& port) { return reinterpret_cast<uint8_t*>(&port); }

    void settle() {
        chip.clk = 0;
        chip.eval();
    }

    void tick() {
        chip.clk = 1;
        chip.eval();
    }

    Bytes request() {
        Bytes all{chip.mem_req_valid, chip.mem_req_write};
        all.insert(all.end(), bytes(chip.mem_req_addr), bytes(chip.mem_req_addr) + sizeof chip.mem_req_addr);
        all.insert(all.end(), bytes(chip.mem_req_wdata), bytes(chip.mem_req_wdata) + PORT_BYTES);
        all.insert(all.end(), bytes(chip.mem_req_wstrb), bytes(chip.mem_req_wstrb) + PORT_BYTES / 8);
        return all;
    }

    // A wide beat may reach past the image's end, where it reads zeros and must write nothing.
    void serve(Bytes& memory, uint64_t now, std::deque<Reply>& replies, Outcome& outcome) {
        const uint64_t address = chip.mem_req_addr;
        const std::string bad_address = "the chip used the bad address " + std::to_string(address);
        if (address % PORT_BYTES || address >= memory.size()) {
            outcome.failure = bad_address;
            return;
        }
        const size_t inside = std::min<size_t>(PORT_BYTES, memory.size() - address);
        if (!chip.mem_req_write) {
            replies.push_back({now + timing.latency + random() % (timing.jitter + 1), {}});
            std::memcpy(replies.back().data, &memory[address], inside);
            outcome.reads++;
            return;
        }
        for (size_t at = PORT_BYTES; at--;) {
            if (!(bytes(chip.mem_req_wstrb)[at / 8] >> at % 8 & 1)) continue;
            if (at >= inside) outcome.failure = bad_address;
            else memory[outcome.last_write = address + at] = bytes(chip.mem_req_wdata)[at];
        }
        outcome.writes++;
    }

    void record(std::ofstream& cycles, std::ofstream& rows, bool asks) {
        const Cycle entry{step.value(), uint8_t(wait.value()), uint8_t(busy.value()), asks && !chip.mem_req_write,
                          asks && chip.mem_req_write};
        cycles.write(reinterpret_cast<const char*>(&entry), sizeof entry);
        if (keep_rows && finishes.value()) {
            const uint32_t number = finished_step.value();
            rows.write(reinterpret_cast<const char*>(&number), sizeof number).write(row.data, ROW_BYTES);
        }
    }

    Vtop chip;
    Timing timing;
    std::mt19937_64 random;
    bool keep_rows;
    Probe step, wait, busy, finishes, finished_step, row;
};

int main(int count, char** arguments) {
    auto number = [&](int index) { return std::stoull(arguments[index]); };
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(number(4) % 0x7FFFFFFF + 1);
    auto bench = std::make_unique<Bench>(context, Timing{number(1), number(2), number(3), number(5)}, number(4), number(6));
    for (int index = 7; index < count; index++) {
        const std::string name = arguments[index];
        std::ifstream image(name, std::ios::binary);
        Bytes memory(std::istreambuf_iterator<char>(image), {});
        std::ofstream cycles(name + ".cycles", std::ios::binary), rows(name + ".rows", std::ios::binary);
        const Outcome outcome = bench->run(memory, cycles, rows);
        std::ofstream(name + ".out", std::ios::binary).write(reinterpret_cast<const char*>(memory.data()), memory.size());
        std::ofstream(name + ".json")
            << "{\"cycles\": " << outcome.cycles << ", \"reads\": " << outcome.reads << ", \"writes\": " << outcome.writes
            << ", \"last_write\": " << outcome.last_write << ", \"response\": " << outcome.response
            << ", \"failure\": \"" << outcome.failure << "\"}\n";
        if (!outcome.failure.empty()) break;
    }
}
