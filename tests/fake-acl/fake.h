/* What the stand-in's files share. One lock guards everything; only computing, sleeping and hanging
 * drop it. */
#pragma once

#include "ascendcl.h"
#include "control.h"

#include <om/file.h>
#include <om/model.h>

typedef struct Timing Timing;

typedef struct {
  gboolean old;       /* the 2021 release, not 8.5 */
  gboolean on_device; /* a board */
  char soc[32];
  guint n_devices;
  const Timing *timing; /* (nullable) */
  int64_t launch;       /* microseconds that an execution costs the host */
  gboolean report;
  struct {
    char function[64]; /* "" for none, or "any" */
    int code;          /* FAULT_HANG to hang */
    int device;        /* -1 for any */
    int64_t after, times;
  } fault;
} Settings;

#define FAULT_HANG (-1)

extern Settings settings;
extern FakeAclCounts counts;
extern gboolean initialised;

/* settings.c */

void settings_reset(void);
void settings_parse(const char *text);

/* core.c */

int lock(void);
void unlock(void);
void unlock_at_exit(const int *unused);
/* Holds the lock to the end of the block. */
#define LOCKED G_GNUC_UNUSED __attribute__((cleanup(unlock_at_exit))) const int locked = lock()

/* The code that @function is made to fail with now, or 0. This is also where it hangs. */
int injected_fault(const char *function);
/* After these faults the device may still be at work, so what it was given stays in use for good. */
static inline gboolean leaves_running(int code)
{
  return code == 507010 || code == 507014 || code == 507046;
}

/* Returns from the caller if @call gives a code. */
#define TRY(call)                                                                                            \
  do {                                                                                                       \
    int code_ = (call);                                                                                      \
    if (code_)                                                                                               \
      return code_;                                                                                          \
  } while (0)
/* Starts a function that returns a code. */
#define ENTER                                                                                                \
  LOCKED;                                                                                                    \
  TRY(injected_fault(__func__))
#define REQUIRE(condition) TRY((condition) ? 0 : refuse(100000, "%s: expected %s", __func__, #condition))

/* Records the message for aclGetRecentErrMsg() and returns @code. */
int refuse(int code, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* For a mistake that the real library accepts, and then corrupts, hangs or faults. */
G_NORETURN void violation(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Objects are counted, and checked for being alive and of their kind. */
void *object_new(const char *kind, size_t size);
void object_check(const void *object, const char *kind);
void object_free(void *object, const char *kind);

struct Context {
  guint device;
  guint users; /* streams and models */
};

/* 0, or the code for a thread with no context. */
int need_context(void);
Context *current_context(void);

/* memory.c */

/* A range that work in flight reads or writes. */
typedef struct {
  const char *address;
  size_t size;
  gboolean writes;
  GBytes *snapshot; /* (nullable) what it must still hold when the work runs */
} Use;

/* Where the contents of @size bytes at @address really are, or NULL if they are not in one
 * device allocation. */
void *device_bytes(const void *address, size_t size);
void *device_allocate(size_t size);
/* Aborts if this access would race with work in flight. */
void check_access(const void *address, size_t size, gboolean writes, const char *action);
/* @owner: (nullable): the stream whose order makes it safe to share the range with its other work. */
Use *use_begin(const void *address, size_t size, gboolean writes, const Stream *owner);
void use_verify(const Use *use);
void use_end(Use *use);

/* stream.c */

/* Runs, and frees @data. Returns a code for the next synchronisation. */
typedef int (*TaskFunc)(void *data);

int stream_check(const Stream *stream);
void stream_queue(Stream *stream, TaskFunc run, void *data);

/* timing.c */

const Timing *timing_find(const char *name, const char *soc);
/* These sleep until the device, or its link, would be done. */
void timing_execute(int64_t rows);
void timing_copy(size_t size, gboolean to_device);

/* dataset.c */

struct DataBuffer {
  void *data;
  size_t size;
};

struct TensorDesc {
  OmShape shape;
};

struct Dataset {
  GPtrArray *buffers;
  GPtrArray *shapes; /* a TensorDesc or NULL for each buffer */
  gboolean has_gear;
};

void dataset_set_shape(Dataset *dataset, size_t index, const OmShape *shape);

/* model.c */

typedef enum { RUN_UNDECIDED, RUN_SYNC, RUN_ASYNC } RunKind;

/* Both are made on first use. */
typedef struct {
  OmGraph *graph; /* the network behind AIPP */
  OmModel *cpu;
} Engine;

/* Its inputs are the file's, then one control input for each with dynamic AIPP, then one for the gear. */
typedef struct {
  uint32_t id;
  Context *context;
  OmFile *file;
  const OmModelInfo *info;
  guint n_inputs;
  gboolean dynamic;
  int gear; /* the last one set, or -1 */
  RunKind kind;
  gboolean in_call;
  guint in_flight;
  const Stream *stream; /* of those in flight */
  Use *image;           /* (nullable) the file, in device memory */
  GArray *engines;      /* an Engine for each gear */
} Model;

/* Sets @model, or gives the code for an id that is not loaded. */
int model_find(uint32_t id, Model **model);
/* The same, for a call that needs the model's context and the model to itself. */
int model_enter(uint32_t id, Model **model);
/* The index of the control input for the dynamic AIPP of @input, or -1. */
int model_aipp_control(const Model *model, guint input);
/* The reverse. */
int model_aipp_owner(const Model *model, size_t control);
size_t model_input_size(const Model *model, size_t index);
/* The most pictures that @input takes at once. */
int64_t model_largest_batch(const Model *model, guint input);
/* @gear: -1 leaves what gears decide unknown in an input, and is the largest gear for an output. */
OmShape model_input_shape(const Model *model, guint input, int gear);
OmShape model_output_shape(const Model *model, guint output, int gear);

/* description.c */

const Model *desc_model(const Desc *desc);
int type_number(OmType type);
void dims_fill(aclmdlIODims *dims, const char *name, OmShape shape);

/* gears.c */

/* The checks that all setters share. Gives the buffer at @control_index. */
int setter_enter(uint32_t id, Dataset *in, size_t control_index, Model **model, const DataBuffer **control);
/* Writes to a control buffer at once, whatever is in flight. */
void control_write(const DataBuffer *control, const void *bytes, size_t size);
/* The gear that a control buffer holds, or -1. */
int gear_read(const Model *model, const DataBuffer *control);

/* aipp.c */

/* The shape in which the CPU engine takes the bytes at @input. */
OmShape aipp_buffer_shape(const Model *model, guint input, int gear);
/* What AIPP at @input makes of @bytes, as the network takes it.
 * @control: (nullable) dynamic AIPP's settings. */
OmTensor *aipp_apply(Model *model, guint input, int gear, const void *bytes, size_t size,
                     const void *control);

/* network.c */

/* Whether AIPP is the stand-in's to apply. In a file from the vendor's compiler it is part of the network. */
gboolean network_is_behind_aipp(const Model *model);
/* The network's own input behind AIPP. @packed: whether it is NHWC. */
OmShape network_input(Model *model, guint input, int gear, gboolean *packed, OmType *type);
/* Computes on the CPU, without the lock. Returns: (transfer full) (nullable) */
GPtrArray *network_run(Model *model, int gear, GPtrArray *inputs, GError **error);
