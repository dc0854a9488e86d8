// Parallel loops for the host.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

inline std::atomic<unsigned> thread_limit{1};

// Runs task(0) … task(count − 1). Threads claim tasks one at a time, so uneven ones balance out.
template <class Task>
void run_tasks(unsigned long long count, Task task) {
  std::atomic<unsigned long long> next{0};
  std::exception_ptr failure;
  std::once_flag failed;
  auto work = [&] {
    try {
      for (unsigned long long i; (i = next++) < count;) task(i);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min<unsigned long long>(thread_limit, count)) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // At a limit on threads, those that did start share the work.
  }
  work();
  for (auto& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

// Runs body(0) … body(count − 1). An index may take nanoseconds or milliseconds, so the caller begins alone,
// and starts threads only once it has worked for about as long as starting one takes.
template <class Body>
void each(unsigned long long count, Body body) {
  using Clock = std::chrono::steady_clock;
  const auto run = [&](unsigned long long first, unsigned long long size) __attribute__((noinline)) {
    for (auto i = first, end = std::min(count, first + size); i < end; i++) body(i);
  };
  const auto share = count / (16 * thread_limit) + 1;
  const auto alone_until = Clock::now() + std::chrono::microseconds(50);
  unsigned long long done = 0;
  // The steps are bounded, in case the first indices are far cheaper than the rest.
  for (auto step = 1ull; done < count && Clock::now() < alone_until; step = std::min(2 * step, share))
    run(done, step), done += step;
  if (done < count)
    run_tasks((count - done + share - 1) / share,
              [&](unsigned long long task) { run(done + task * share, share); });
}
