name: vkcompile-web
channels:
  - conda-forge
  - nodefaults
dependencies:
  - emscripten=4.0.9  # the one that Pyodide 0.29 is built with
  - nodejs=26.10.0
