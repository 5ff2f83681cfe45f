/* A compiled model, loaded on one or more devices, the same number of times on each.
 * Thread-safety: safe, but only the holder of @setup may add or remove instances. */
#pragma once

#include "dispatch.h"

typedef struct {
  OmNpuMachine machine;
  guint n_ids;
  guint *ids;
  guint instances;   /* 0: as many as measure faster */
  const char **loss; /* see om_npu_dispatcher_init() */
} OmNpuTarget;

typedef struct OmNpuResident OmNpuResident;

typedef struct {
  OmNpuDispatcher dispatcher;
  OmNpuMachine machine;
  OmSource *source;
  OmNpuPorts ports;
  OmNpuResident *residents; /* for each device */
  pthread_mutex_t setup;    /* held while a program is made, so that measurements do not disturb each other */
  guint instances;
  gboolean loads_by_path;
  gboolean tunable; /* the number of instances is yet to be measured */
} OmNpuGroup;

/* A model that is not for this chip fails with OM_ERROR_UNSUPPORTED. */
OmNpuGroup *om_npu_group_new(OmSource *source, const OmNpuTarget *target, GCancellable *cancellable,
                             GError **error);
void om_npu_group_free(OmNpuGroup *group);

/* On every device, or after a failure on none. */
gboolean om_npu_group_add_instance(OmNpuGroup *group, GError **error);
void om_npu_group_remove_instance(OmNpuGroup *group);
/* Whether another instance would leave the devices memory to spare. A board may hang when it runs out. */
gboolean om_npu_group_has_room(OmNpuGroup *group);

/* Whether rows are written straight into device memory. A batch that may go to either of two devices cannot
 * be. */
static inline gboolean om_npu_group_is_direct(const OmNpuGroup *group)
{
  return group->machine.shared_memory && group->dispatcher.n_npus == 1;
}
