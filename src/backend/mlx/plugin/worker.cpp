#include "backend/mlx/plugin/worker.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace {

class Worker {
  public:
    Worker() { std::thread(&Worker::serve, this).detach(); }

    void run(const std::function<void()> &work) {
        std::lock_guard only_caller(callers);
        std::unique_lock held(lock);
        job = &work;
        changed.notify_all();
        changed.wait(held, [this] { return job == nullptr; });
    }

  private:
    std::mutex callers, lock;
    std::condition_variable changed;
    const std::function<void()> *job = nullptr;

    void serve() {
        std::unique_lock held(lock);
        for (;;) {
            changed.wait(held, [this] { return job != nullptr; });
            (*job)();
            job = nullptr;
            changed.notify_all();
        }
    }
};

an_code attempt(an_error *error, const std::function<void()> &work) {
    try {
        work();
        return ANNEAL_OK;
    } catch (const an_error &thrown) {
        return an_fail(error, thrown.code, "%s", thrown.message);
    } catch (const std::bad_alloc &) {
        return an_no_memory(error);
    } catch (const std::exception &thrown) {
        return an_fail(error, ANNEAL_BACKEND, "MLX failed: %s", thrown.what());
    }
}

} // namespace

void fail(an_code code, const std::string &message) {
    an_error error;
    an_error_set(&error, code, "%s", message.c_str());
    throw error;
}

an_code guarded(an_error *error, const std::function<void()> &work) {
    an_code code = ANNEAL_OK;
    an_code outer = attempt(error, [&] {
        static Worker &worker = *new Worker; /* it lasts as long as the process */
        worker.run([&] { code = attempt(error, work); });
    });
    return outer != ANNEAL_OK ? outer : code;
}
