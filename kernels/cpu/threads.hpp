// Parallel loops for the host.
#pragma once

#include <algorithm>
#include <atomic>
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

template <class Body>
void each(unsigned long long count, Body body) {
  const unsigned long long share = count / (16 * thread_limit) + 1;
  run_tasks((count + share - 1) / share, [&](unsigned long long task) {
    for (auto i = task * share, end = std::min(count, i + share); i < end; i++) body(i);
  });
}
