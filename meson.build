project('culprit', 'cpp', version: '0.3.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['cpp_std=c++20', 'warning_level=3', 'optimization=2', 'debug=false'])
fs = import('fs')

# Meson finds range-v3, doctest and RapidCheck through CMake, which must be installed.
culprit_dep = declare_dependency(include_directories: 'include', dependencies: [dependency('range-v3'), dependency('threads')])
meson.override_dependency('culprit', culprit_dep)
if meson.is_subproject()
  subdir_done()
endif

# The same files as cmake/install.cmake installs.
datadir = get_option('datadir')
to_prefix = '../..'
foreach _ : datadir.split('/')
  to_prefix = to_prefix / '..'
endforeach
package = {
  'PROJECT_VERSION': meson.project_version(),
  'PROJECT_DESCRIPTION': 'Names the nodes that make one backend differ from another',
  'include_from_config': to_prefix / get_option('includedir'),
  'include_from_pkgconfig': fs.parent(to_prefix) / get_option('includedir'),
}
foreach name, folder : {'culprit-config.cmake': 'cmake/culprit', 'culprit-config-version.cmake': 'cmake/culprit', 'culprit.pc': 'pkgconfig'}
  configure_file(input: 'cmake' / name + '.in', output: name, configuration: package, format: 'meson', install_dir: datadir / folder)
endforeach
install_data('cmake/culprit-targets.cmake', install_dir: datadir / 'cmake/culprit')
install_subdir('include/culprit', install_dir: get_option('includedir'))
if not get_option('programs')
  subdir_done()
endif

cpp = meson.get_compiler('cpp')
required = get_option('require_all')
eigen = dependency('eigen3', version: '>=3.4', include_type: 'system')
json = dependency('nlohmann_json', required: required, disabler: true)
doctest = dependency('doctest', required: required, disabler: true)
rapidcheck = dependency('rapidcheck', required: required, disabler: true)

own = declare_dependency(dependencies: culprit_dep, include_directories: 'tests', compile_args: [
  '-Wconversion', '-Wshadow', '-DCULPRIT_COMPILED', '-DCULPRIT_FIXTURES="@0@"'.format(meson.current_source_dir() / 'tests/fixtures')])
implementations = []
foreach name, header : {'core': 'implementation.hpp', 'guard': 'guard/implementation.hpp'}
  implementations += configure_file(output: 'culprit-' + name + '.cpp', capture: true, command: ['echo', '#include <culprit/' + header + '>'])
endforeach
culprit = declare_dependency(dependencies: own, link_with: static_library('culprit-core', implementations[0], dependencies: own))
repro_needs = [culprit, json, dependency('libxxhash', required: required, disabler: true).partial_dependency(includes: true, compile_args: true),
               dependency('CLI11', required: required, disabler: true)]
repro = declare_dependency(dependencies: repro_needs,
                           link_with: static_library('culprit-repro', implementations[1], dependencies: repro_needs))

test('demo', executable('demo', 'examples/demo.cpp', dependencies: [culprit, eigen]), suite: 'examples')
test('minimal', executable('example-minimal', 'examples/minimal.cpp', dependencies: culprit), suite: 'examples')
test('timing', executable('example-timing', 'examples/timing.cpp', dependencies: [culprit, eigen, dependency('benchmark', required: required, disabler: true)]), suite: 'examples')
test('jit', executable('example-jit', 'examples/jit/main.cpp', dependencies: [repro, eigen]), suite: 'examples')

executable('bench-compare', 'bench/compare.cpp', dependencies: [culprit, eigen])
executable('bench-graph', 'bench/graph.cpp', dependencies: culprit)
executable('bench-slow', 'bench/slow.cpp', dependencies: culprit)
executable('bench-guard', 'bench/guard.cpp', dependencies: repro)
executable('bench-search', 'bench/search.cpp', dependencies: [culprit, json])
executable('conformance', 'tests/conformance/conformance.cpp', dependencies: [culprit, json])

foreach name : ['core', 'process']
  sources = []
  foreach source : fs.read('tests' / name + '-sources.txt').split()
    sources += 'tests' / source
  endforeach
  test(name, executable(name + '-tests', sources, dependencies: [repro, eigen, doctest, rapidcheck]), timeout: 900)
endforeach
test('scale', executable('scale-tests', 'tests/compare/scale_test.cpp', dependencies: [culprit, doctest]), timeout: 900)

# The CUDA programs, and those for ggml, LibTorch, Boost.Graph and DLPack, are built by CMake only.
thrust_args = ['-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP']
nvcc = find_program('nvcc', required: false)
if nvcc.found()
  cuda_include = import('fs').parent(import('fs').parent(nvcc.full_path())) / 'include'
  thrust_args += ['-isystem' + cuda_include / 'cccl', '-isystem' + cuda_include]
endif
if cpp.has_header('thrust/version.h', args: thrust_args, required: required)
  thrust = declare_dependency(compile_args: thrust_args, dependencies: dependency('openmp', required: required and cpp.get_id() == 'gcc', disabler: true))
  test('thrust-openmp', executable('thrust-openmp-tests', 'tests/compare/thrust_openmp_test.cpp', dependencies: [culprit, doctest, thrust]), timeout: 900)
  test('device-openmp', executable('device-openmp', 'examples/device/main.cpp', 'examples/device/gpu_openmp.cpp', dependencies: [culprit, thrust]), suite: 'examples')
endif

ort_root = get_option('onnxruntime_root') == '' ? '/usr/local' : get_option('onnxruntime_root')
onnx_args = ['-DONNX_ML', '-DONNX_NAMESPACE=onnx', '-isystem/usr/include/opencv4']
foreach folder : ['include', 'include/onnxruntime', 'include/onnxruntime/core/session']
  onnx_args += '-isystem' + ort_root / folder
endforeach
onnx_libraries = [cpp.find_library('onnxruntime', dirs: ort_root / 'lib', required: required, disabler: true)]
foreach name : ['onnx_proto', 'opencv_dnn', 'opencv_core']
  onnx_libraries += cpp.find_library(name, required: required, disabler: true)
endforeach
foreach name : ['protobuf', 'libzip']
  onnx_libraries += dependency(name, required: required, disabler: true)
endforeach
# conda-forge's build needs the newer libstdc++ that lies beside it, and finds it at run time.
tool_sources = [configure_file(input: 'tools/onnx/backends/scripts.hpp.in', output: 'scripts.hpp', configuration: {
  'runner_script': fs.read('python/culprit/_onnx_runtimes.py'), 'releases_script': fs.read('tools/onnx/backends/releases.py')})]
foreach name : ['advice', 'find', 'hunting', 'inquiry', 'main', 'request', 'two_models',
                'backends/launcher', 'backends/named', 'backends/table', 'backends/transport', 'inputs/made_samples', 'inputs/samples',
                'nested/iterations', 'nested/lift', 'nested/opening', 'nested/rewrite',
                'repair/fixed', 'repair/float_views', 'repair/harm', 'repair/mixed', 'repair/repair', 'repair/splice',
                'reproducers/anonymous', 'reproducers/running', 'reproducers/versions', 'reproducers/writing',
                'tolerance/precision', 'tolerance/value_precision']
  tool_sources += 'tools/onnx' / name + '.cpp'
endforeach
culprit_onnx = executable('culprit-onnx', tool_sources, install: true, install_rpath: ort_root / 'lib',
                          cpp_args: onnx_args, include_directories: ['tools', 'tools/onnx'], dependencies: [repro] + onnx_libraries,
                          link_args: '-Wl,--allow-shlib-undefined', build_rpath: ort_root / 'lib')
custom_op = shared_module('custom-op', 'tests/tools/onnx/custom_op.cpp', cpp_args: onnx_args, dependencies: onnx_libraries)
python = import('python').find_installation('python3', modules: ['onnx', 'onnxruntime', 'pytest'], required: false, disabler: true)
test('onnx', python, args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir() / 'tests/tools/onnx'],
     env: {'CULPRIT_ONNX': culprit_onnx.full_path(), 'CULPRIT_CUSTOM_OP': custom_op.full_path()},
     depends: [culprit_onnx, custom_op], timeout: 900)
