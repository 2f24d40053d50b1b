// Run this folder's tests in Pyodide. scripts/test-pyodide fills the folder that it names here.

import { createRequire } from "node:module";

const [folder, ...options] = process.argv.slice(2);
const pyodide = await createRequire(`${folder}/`)("pyodide").loadPyodide();
pyodide.mountNodeFS("/installed", folder);
pyodide.mountNodeFS("/project", process.cwd());

process.exitCode = await pyodide.runPythonAsync(`
  import sys
  sys.dont_write_bytecode = True
  sys.path.append("/installed/packages")

  import autograd_core as ac
  import pytest

  await ac.pictures.load_graphviz("/installed/node_modules/@viz-js/viz/dist/viz.js")
  options = ["-q", "--noconftest", "--capture=sys", "-pno:cacheprovider", "-pno:faulthandler"]
  int(pytest.main(["/project/tests/pyodide", *options, *${JSON.stringify(options)}]))
`);
