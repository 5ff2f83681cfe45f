/* GIO's streams are no use here: they neither share a file between writers nor survive SIGPIPE, which a
 * plugin may not switch off for its whole process. */
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <gst/gst.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct GstOmFile {
  char *name;
  int fd;
  struct stat status;
  guint users; /* `files` lock */
  GMutex lock;
  GCond idle;
  gboolean busy; /* @lock: someone has the turn to write */
  /* These belong to whoever has the turn. The first two hold until the first write. */
  gboolean stale;
  char *created;      /* (nullable) its absolute path */
  GBytes *unfinished; /* (nullable) the rest of a message that a pipe has taken in part */
};

G_LOCK_DEFINE_STATIC(files);
static GSList *files;

static gboolean fail(GError **error, const char *name, int number)
{
  const char *cause = number == EPIPE   ? "its reader has closed the pipe"
                      : number == ENXIO ? "nothing reads from it; start the reader first"
                                        : g_strerror(number);
  gboolean full = number == ENOSPC || number == EDQUOT;
  const char *remedy = number == EPIPE || number == ENXIO ? ""
                       : full                             ? "; free some space or set another location"
                                                          : "; set location to a file that can be written";
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(number), "cannot write results to %s: %s%s", name,
              cause, remedy);
  return FALSE;
}

static int open_path(const char *path, gboolean *created)
{
  const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC;
  int fd = open(path, flags | O_EXCL, 0666);
  *created = fd >= 0;
  return fd < 0 && errno == EEXIST ? open(path, flags, 0666) : fd;
}

static gboolean is_same_file(const struct stat *a, const struct stat *b)
{
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* With the `files` lock. */
static GstOmFile *open_or_share(const char *path, gboolean append, GError **error)
{
  gboolean is_stdout = g_str_equal(path, "-"), created = FALSE;
  g_autofree char *name = is_stdout ? g_strdup("standard output") : g_filename_display_name(path);
  int fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_path(path, &created);
  struct stat status;
  if (fd < 0 || fstat(fd, &status) < 0) {
    fail(error, name, errno);
    if (fd >= 0)
      close(fd);
    return NULL;
  }
  for (GSList *item = files; item; item = item->next)
    if (is_same_file(&((GstOmFile *)item->data)->status, &status)) {
      close(fd);
      return item->data;
    }
  GstOmFile *file = g_new(GstOmFile, 1);
  *file = (GstOmFile){g_steal_pointer(&name), fd, status,
                      .stale = !append && !is_stdout && S_ISREG(status.st_mode),
                      .created = created && !append ? g_canonicalize_filename(path, NULL) : NULL};
  g_mutex_init(&file->lock);
  g_cond_init(&file->idle);
  files = g_slist_prepend(files, file);
  return file;
}

GstOmFile *gst_om_file_open(const char *path, gboolean append, GError **error)
{
  G_LOCK(files);
  GstOmFile *file = open_or_share(path, append, error);
  if (file)
    file->users++;
  G_UNLOCK(files);
  return file;
}

void gst_om_file_close(GstOmFile *file)
{
  G_LOCK(files);
  if (--file->users == 0) {
    files = g_slist_remove(files, file);
    struct stat now;
    if (file->created && stat(file->created, &now) == 0 && is_same_file(&now, &file->status) &&
        now.st_size == 0)
      unlink(file->created);
    close(file->fd);
    g_mutex_clear(&file->lock);
    g_cond_clear(&file->idle);
    g_free(file->created);
    g_bytes_unref(file->unfinished);
    g_free(file->name);
    g_free(file);
  }
  G_UNLOCK(files);
}

/* This and the next two return 0 or an error number. */
static int write_regular(GstOmFile *file, const char *data, size_t size)
{
  if (file->stale && ftruncate(file->fd, 0) < 0)
    return errno;
  file->stale = FALSE;
  g_clear_pointer(&file->created, g_free);
  for (size_t done = 0; done < size;) {
    ssize_t count = write(file->fd, data + done, size - done);
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      int number = errno;
      if (done > 0 && ftruncate(file->fd, lseek(file->fd, -(off_t)done, SEEK_CUR)) < 0)
        GST_WARNING("%s ends in part of a message", file->name);
      return number;
    }
  }
  return 0;
}

/* Returns: FALSE if it was cancelled first. */
static gboolean wait_for_room(int fd, GCancellable *cancellable)
{
  GPollFD waits[] = {{fd, G_IO_OUT}, {-1}};
  /* The cancellable makes a descriptor for each wait, which most messages can do without. */
  if (g_poll(waits, 1, 0) > 0)
    return TRUE;
  g_cancellable_make_pollfd(cancellable, &waits[1]);
  while (g_poll(waits, G_N_ELEMENTS(waits), -1) < 0)
    continue;
  g_cancellable_release_fd(cancellable);
  return waits[0].revents != 0;
}

static int write_stream(GstOmFile *file, const char *data, size_t size, GCancellable *cancellable)
{
  sigset_t pipe_signal, previous;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous);

  int number = 0;
  size_t done = 0;
  while (done < size && !number) {
    if (!wait_for_room(file->fd, cancellable)) {
      number = ECANCELED;
      break;
    }
    /* Standard output is not ours to make non-blocking, but a pipe that is ready takes this much at once. */
    ssize_t count = write(file->fd, data + done, MIN(size - done, PIPE_BUF));
    if (count >= 0)
      done += count;
    else if (errno != EINTR && errno != EAGAIN)
      number = errno;
  }

  if (done > 0) {
    GBytes *rest = done < size ? g_bytes_new(data + done, size - done) : NULL;
    g_bytes_unref(file->unfinished);
    file->unfinished = rest;
  }
  if (number == EPIPE)
    sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return number;
}

/* A message that a flush or a stop cut short is finished first, so that the next does not run into it. */
static int continue_stream(GstOmFile *file, const char *data, size_t size, GCancellable *cancellable)
{
  GBytes *rest = file->unfinished;
  int number =
      rest ? write_stream(file, g_bytes_get_data(rest, NULL), g_bytes_get_size(rest), cancellable) : 0;
  return number ? number : write_stream(file, data, size, cancellable);
}

/* A writer that is stuck on a full pipe must not keep another element from stopping. */
static gboolean take_turn(GstOmFile *file, GCancellable *cancellable)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->lock);
  while (file->busy && !g_cancellable_is_cancelled(cancellable))
    g_cond_wait_until(&file->idle, &file->lock, g_get_monotonic_time() + 100 * G_TIME_SPAN_MILLISECOND);
  gboolean taken = !file->busy;
  file->busy = TRUE;
  return taken;
}

static void end_turn(GstOmFile *file)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->lock);
  file->busy = FALSE;
  g_cond_signal(&file->idle);
}

gboolean gst_om_file_write(GstOmFile *file, const char *data, size_t size, GCancellable *cancellable,
                           GError **error)
{
  int number = ECANCELED;
  if (take_turn(file, cancellable)) {
    number = S_ISREG(file->status.st_mode) ? write_regular(file, data, size)
                                           : continue_stream(file, data, size, cancellable);
    end_turn(file);
  }
  if (number == ECANCELED && g_cancellable_set_error_if_cancelled(cancellable, error))
    return FALSE;
  return number == 0 || fail(error, file->name, number);
}
