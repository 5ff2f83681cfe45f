fuzz_targets = static_library('fuzz-targets', 'grow.c', 'planner.c', 'targets.c', 'video.c',
  dependencies: omcore_internal_dep)
fuzz_kwargs = {'link_with': fuzz_targets, 'dependencies': omcore_internal_dep}
test('fuzz-findings',
  executable('test-findings', 'replay.c', kwargs: fuzz_kwargs,
    c_args: '-DFINDINGS="@0@"'.format(meson.current_source_dir() / 'findings')),
  suite: 'fuzz', kwargs: test_kwargs)

# Only tests/fuzz/run builds this. The mutator is left uninstrumented, which makes it several times faster.
executable('fuzz', 'driver.c', 'mutate.c', kwargs: fuzz_kwargs, build_by_default: false,
  c_args: cc.get_supported_arguments('-fno-sanitize=fuzzer-no-link'),
  link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=g_intern_string'])
