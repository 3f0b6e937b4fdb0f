/* A Realm job that runs one task on each processor in every step.
 *   flame JOB_NUMBER BURST_STEP STEPS
 * In four jobs of five, the last rank sends a burst of messages in that step. */
#include <realm.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <unistd.h>

using namespace Realm;

extern "C" void send_halo(int is_burst);

enum { TOP_LEVEL = Processor::TASK_ID_FIRST_AVAILABLE, ADVANCE };
static int burst_step, steps;

static void advance_flame(const void *step, size_t, const void *, size_t, Processor processor) {
    bool last = processor.address_space() + 1 == Machine::get_machine().get_address_space_count();
    send_halo(last && *static_cast<const int *>(step) == burst_step);
}

static Machine::ProcessorQuery processors() {
    return Machine::ProcessorQuery(Machine::get_machine()).only_kind(Processor::LOC_PROC);
}

static void time_loop(const void *, size_t, const void *, size_t, Processor) {
    for (int step = 1; step <= steps; step++) {
        printf("step %d\n", step);
        fflush(stdout);
        usleep(30000);
        std::set<Event> tasks;
        for (Processor processor : processors()) tasks.insert(processor.spawn(ADVANCE, &step, sizeof step));
        Event::merge_events(tasks).wait(); /* <- here */
    }
    puts("done");
}

int main(int argc, char **argv) {
    if (argc < 4) return fputs("usage: flame JOB_NUMBER BURST_STEP STEPS\n", stderr), 2;
    burst_step = atoi(argv[1]) % 5 != 0 ? atoi(argv[2]) : 0;
    steps = atoi(argv[3]);
    Runtime runtime;
    runtime.init(&argc, &argv);
    runtime.register_task(TOP_LEVEL, time_loop);
    runtime.register_task(ADVANCE, advance_flame);
    runtime.shutdown(runtime.collective_spawn(processors().first(), TOP_LEVEL, nullptr, 0));
    return runtime.wait_for_shutdown();
}
