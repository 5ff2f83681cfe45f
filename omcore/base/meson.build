omcore_sources += files('aipp.c', 'error.c', 'info.c', 'isa.c', 'pairing.c', 'tensor.c', 'text.c', 'type.c')
