/* A Realm job: the top-level task starts one task on each processor and waits for them all.
 *   lost      the task on the last rank waits for an event that nothing triggers
 *   loop      it loops for ever instead
 *   healthy   all work for several seconds without a word, beside Realm's polling threads
 */
#include <realm.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <set>

using namespace Realm;

enum { TOP_LEVEL = Processor::TASK_ID_FIRST_AVAILABLE, STEP };
static const char *mode = "";
static volatile double residual = 1;

__attribute__((noinline)) static void converge() {
    while (residual > 0) residual = residual * 0.5 + 1; /* <- here: loop */
}

static void step(const void *, size_t, const void *, size_t, Processor processor) {
    bool last = processor.address_space() + 1 == Machine::get_machine().get_address_space_count();
    if (last && !strcmp(mode, "lost")) UserEvent::create_user_event().wait(); /* <- here: lost */
    if (last && !strcmp(mode, "loop")) converge();
    auto end = std::chrono::steady_clock::now() + std::chrono::seconds(strcmp(mode, "healthy") ? 0 : 6);
    while (std::chrono::steady_clock::now() < end) residual = residual * 0.5 + 1;
}

static Machine::ProcessorQuery processors() {
    return Machine::ProcessorQuery(Machine::get_machine()).only_kind(Processor::LOC_PROC);
}

static void top_level(const void *, size_t, const void *, size_t, Processor) {
    puts("ready");
    fflush(stdout);
    std::set<Event> steps;
    for (Processor processor : processors()) steps.insert(processor.spawn(STEP, nullptr, 0));
    Event::merge_events(steps).wait();
    puts("done");
}

int main(int argc, char **argv) {
    if (argc > 1) mode = argv[1];
    Runtime runtime;
    runtime.init(&argc, &argv);
    runtime.register_task(TOP_LEVEL, top_level);
    runtime.register_task(STEP, step);
    runtime.shutdown(runtime.collective_spawn(processors().first(), TOP_LEVEL, nullptr, 0));
    return runtime.wait_for_shutdown();
}
