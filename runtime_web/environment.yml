name: vkcompile-web
channels:
  - conda-forge
  - nodefaults
dependencies:
  - emscripten=4.0.9  # the one that Pyodide 0.29 is built with
  - python=3.14.8  # for its headers; the main environment has those of 3.13
  - nodejs=26.10.0
