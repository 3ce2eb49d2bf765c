// Threads that stay awake through all the kernels of a step. OpenMP's own go to sleep at every
// barrier once a process has more of them than cores, as it has with two models.

#include <sched.h>

#include "kernels.h"

#define SPINS 4000  // After so many looks, a waiting thread offers its core to any other.

typedef struct {
    Work lead, work;  // With no `work`, the team ends.
    void *lead_task, *task;
    size arrivals;  // At all its barriers so far.
} Team;

static __thread Team *team;
static __thread size barriers_reached;

void barrier(void) {
    if (!team) {
        GOMP_barrier();
        return;
    }
    size everyone = ++barriers_reached * omp_get_num_threads();
    __atomic_add_fetch(&team->arrivals, 1, __ATOMIC_ACQ_REL);
    for (size spins = 0; __atomic_load_n(&team->arrivals, __ATOMIC_ACQUIRE) < everyone; spins++) {
        if (spins < SPINS) relax();
        else sched_yield();
    }
}

void parallel(Work work, void *task, size threads) {
    if (!team) {
        GOMP_parallel(work, task, threads, 0);
        return;
    }
    team->work = work, team->task = task;
    barrier();
    work(task);
    barrier();
}

static void join(void *joined) {
    team = joined, barriers_reached = 0;
    if (omp_get_thread_num() == 0) {
        team->lead(team->lead_task);
        team->work = 0;
        barrier();
    } else {
        for (barrier(); team->work; barrier()) {
            team->work(team->task);
            barrier();
        }
    }
    team = 0;
}

void with_team(Work lead, void *task, size threads) {
    GOMP_parallel(join, &(Team){.lead = lead, .lead_task = task}, threads, 0);
}
