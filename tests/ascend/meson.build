ascend_rig_deps = [omcore_dep, test_support_dep, cc.find_library('dl')]
ascend_rig_dep = declare_dependency(
  link_with: static_library('ascendrig', 'rig.c', 'rig-network.c',
    c_args: '-DFAKE_ACL_FOLDER="@0@"'.format(fake_acl_folder),
    include_directories: fake_acl_inc,
    dependencies: ascend_rig_deps),
  include_directories: fake_acl_inc,
  dependencies: ascend_rig_deps)

# A test that names the library in `depends` gets it on its library path, where it would hide real hardware.
stand_ins = custom_target('stand-ins', output: 'stand-ins.stamp', command: ['touch', '@OUTPUT@'],
  depends: [fake_acl, fake_atc])

# Those in the suite `device` also run on real hardware.
foreach name, on_hardware : {'device': true, 'compiled': true, 'backend': false, 'faults': false, 'compile': false}
  test('ascend-' + name, executable('test-ascend-' + name, name + '.c', dependencies: ascend_rig_dep),
    suite: on_hardware ? ['ascend', 'device'] : 'ascend',
    depends: stand_ins,
    kwargs: test_kwargs)
endforeach
test('stand-in', executable('test-stand-in', 'rules.c', dependencies: ascend_rig_dep, link_with: fake_acl),
  suite: 'ascend', depends: fake_atc, kwargs: test_kwargs)

executable('bench-ascend', 'bench.c', dependencies: ascend_rig_dep, link_with: fake_acl)

# A program that was not built with a sanitizer cannot load a plugin that was.
if get_option('gstreamer') and get_option('b_sanitize') == 'none'
  test('ascend-pipelines', find_program('pipelines.py'),
    suite: ['ascend', 'device'],
    depends: [stand_ins, gstom, omtool],
    kwargs: test_kwargs + {'args': [fake_acl_folder]})
endif
