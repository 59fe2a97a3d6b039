// Calls a host's firmware, with the chip behind its registers. Time passes only as it uses them or waits for `irq`.
// usage: simulation LATENCY JITTER STALL_PERCENT SEED PATIENCE IMAGE SPARE_BYTES LIBRARY [ARGUMENT...]

#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <memory>

#include "firmware_hooks.h"

#include "bench.h"

using Firmware = int(volatile uint32_t* registers, void* image, uint64_t address, uint64_t bytes, int, char**);

struct PlainRun : Run {
    using Run::Run;
    bool record(bool, bool) override { return false; }
};

std::unique_ptr<Bench> bench;
std::unique_ptr<Run> run;

[[noreturn]] void fail(const char* message) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", message);
    std::_Exit(1);
}

void check() {
    if (!run->outcome.failure.empty()) fail(run->outcome.failure.c_str());
}

uint32_t read_register(unsigned offset) {
    const uint32_t word = bench->get(*run, offset);
    return check(), word;
}

void write_register(unsigned offset, uint32_t word) {
    bench->set(*run, offset, word);
    check();
}

void wait_for_irq() {
    bench->await_interrupt(*run);
    check();
}

int main(int count, char** arguments) {
    auto number = [&](int index) { return std::stoull(arguments[index]); };
    std::ifstream file(arguments[6], std::ios::binary | std::ios::ate);
    const size_t image_bytes = file.tellg();
    Bytes memory(image_bytes + number(7));
    file.seekg(0).read(reinterpret_cast<char*>(memory.data()), image_bytes);
    // Nothing may depend on what the memory held before.
    std::generate(memory.begin() + image_bytes, memory.end(), std::minstd_rand(number(4) + 1));

    void* library = dlopen(arguments[8], RTLD_NOW);
    auto* firmware = reinterpret_cast<Firmware*>(library ? dlsym(library, "firmware") : nullptr);
    if (!firmware) fail(dlerror());
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(number(4) % 0x7FFFFFFF + 1);
    bench = std::make_unique<Bench>(context, Timing{number(1), number(2), number(3), number(5)}, number(4));
    run = std::make_unique<PlainRun>(memory.data(), std::vector<Range>{{0, memory.size()}});
    bench->power_up();

    firmware_hooks hooks{read_register, write_register, wait_for_irq};
    auto* registers = reinterpret_cast<volatile uint32_t*>(&hooks);
    const int status = firmware(registers, memory.data(), Bench::BASE, memory.size(), count - 8, arguments + 8);
    bench.reset();
    return status;
}
