#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "hub/digest.h"

typedef struct {
    an_hub_session *session;
    const an_hub_file *file;
    an_hub_path path; /* the .incomplete file */
    int descriptor;
    uint64_t done;
    bool receiving; /* this request's body has begun */
} transfer;

static an_code start_over(transfer *job, an_error *error) {
    job->done = 0;
    return ftruncate(job->descriptor, 0) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, job->path.text);
}

static void report(const transfer *job) {
    const an_hub_options *options = job->session->options;
    uint64_t total = job->file->size > 0 ? (uint64_t)job->file->size : 0;
    if (options->progress) options->progress(job->file->name, job->done, total, options->user);
}

static an_code begin_body(transfer *job, const an_hub_http_reply *reply, an_error *error) {
    /* A server that ignores the range sends the whole file. */
    if (reply->status == 200) AN_TRY(start_over(job, error));
    if (reply->status == 206 && reply->range_start != (int64_t)job->done)
        return an_fail(error, ANNEAL_IO, "%s: the server resumed at byte %" PRId64 ", expected %" PRIu64,
                       job->file->name, reply->range_start, job->done);
    job->receiving = true;
    report(job);
    return ANNEAL_OK;
}

static an_code write_body(const an_hub_http_reply *reply, const char *bytes, size_t length, void *user,
                          an_error *error) {
    transfer *job = user;
    if (!job->receiving) AN_TRY(begin_body(job, reply, error));
    if (job->file->size >= 0 && job->done + length > (uint64_t)job->file->size)
        return an_fail(error, ANNEAL_IO, "%s: the server sent more than the %" PRId64 " bytes that it announced",
                       job->file->name, job->file->size);
    for (size_t at = 0; at < length;) {
        ssize_t wrote = pwrite(job->descriptor, bytes + at, length - at, (off_t)job->done);
        if (wrote < 0 && errno == EINTR) continue;
        if (wrote < 0) return an_fail_errno(error, errno, job->path.text);
        at += (size_t)wrote;
        job->done += (uint64_t)wrote;
    }
    report(job);
    return ANNEAL_OK;
}

/* Every try starts from the hub's own address, since the signed one that it redirects to expires. */
static an_code receive(transfer *job, an_error *error) {
    uint64_t furthest = job->done;
    int retries = 0;
    while ((int64_t)job->done != job->file->size) {
        if (job->file->size < 0 || job->done > (uint64_t)job->file->size) AN_TRY(start_over(job, error));
        an_hub_http_request request = {.offset = job->done, .write = write_body, .user = job};
        an_hub_http_reply reply;
        job->receiving = false;
        an_code code = an_hub_request(job->session, job->file->name, request, &reply, error);
        if (code == ANNEAL_OK && (int64_t)job->done >= job->file->size) break;
        if (code == ANNEAL_OK) {
            code = an_fail(error, ANNEAL_IO, "%s: the download ended after %" PRIu64 " of %" PRId64 " bytes",
                           job->file->name, job->done, job->file->size);
            reply.worth_retrying = true;
        }
        /* On a bad line, keep going for as long as each try gets further. */
        if (job->done > furthest) {
            furthest = job->done;
            retries = 0;
        }
        if (!an_hub_wait_to_retry(job->session, &reply, error, &retries)) return code;
    }
    return ANNEAL_OK;
}

static an_code receive_and_check(transfer *job, an_error *error) {
    /* If the hash is wrong, bytes kept from an earlier run may be to blame: then one fresh try is fair. */
    for (int tries = job->done ? 2 : 1; tries > 0; tries--) {
        bool sound;
        AN_TRY(receive(job, error));
        AN_TRY(an_hub_check_digest(job->path.text, job->file->tag, &sound, error));
        if (sound) return fsync(job->descriptor) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, job->path.text);
        AN_TRY(start_over(job, error));
    }
    return an_fail(error, ANNEAL_IO, "%s: the download does not match its hash %s, and was discarded", job->file->name,
                   job->file->tag);
}

static an_code fetch_blob(an_hub_session *session, const an_hub_file *file, const an_hub_path *blob, an_error *error) {
    transfer job = {.session = session, .file = file};
    AN_TRY(an_hub_path_format(&job.path, error, "%s.incomplete", blob->text));
    AN_TRY(an_make_parents(blob->text, error));
    int64_t kept = an_hub_path_size(&job.path);
    job.done = kept > 0 ? (uint64_t)kept : 0;
    job.descriptor = open(job.path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (job.descriptor < 0) return an_fail_errno(error, errno, job.path.text);
    an_code code = receive_and_check(&job, error);
    close(job.descriptor);
    if (code == ANNEAL_OK && rename(job.path.text, blob->text) != 0) code = an_fail_errno(error, errno, blob->text);
    if (code != ANNEAL_OK && job.done == 0) (void)unlink(job.path.text);
    return code;
}

static an_code place(an_hub_session *session, const an_hub_file *file, an_error *error) {
    an_hub_path blob, link, target;
    AN_TRY(an_hub_path_format(&blob, error, "%s/blobs/%s", session->repo.folder.text, file->tag));
    AN_TRY(an_hub_path_format(&link, error, "%s/%s", session->repo.snapshot.text, file->name));
    AN_TRY(an_hub_path_format(&target, error, "../../blobs/%s", file->tag));
    bool sound = false;
    if (an_hub_path_size(&blob) >= 0) {
        AN_TRY(an_hub_check_digest(blob.text, file->tag, &sound, error));
        if (!sound) an_hub_notice(session, "the cached %s does not match its hash", file->name);
    }
    if (!sound) AN_TRY(fetch_blob(session, file, &blob, error));
    return an_hub_path_link(&link, target.text, error);
}

/* Some network file systems have no flock. The hash check still keeps a garbled blob out of the cache. */
static void wait_for_lock(const an_hub_session *session, const an_hub_file *file, int lock) {
    if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    an_hub_notice(session, "waiting for another process that is downloading %s", file->name);
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR) continue;
}

an_code an_hub_download(an_hub_session *session, const an_hub_file *file, an_error *error) {
    an_hub_path path;
    AN_TRY(an_hub_path_format(&path, error, "%s/%s.lock", session->repo.locks.text, file->tag));
    AN_TRY(an_make_parents(path.text, error));
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0) return an_fail_errno(error, errno, path.text);
    wait_for_lock(session, file, lock);
    an_code code = place(session, file, error);
    close(lock);
    return code;
}
