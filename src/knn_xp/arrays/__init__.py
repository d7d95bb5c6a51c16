"""Intake, and what the Array API standard lacks. With ``kernels``, the only code that names torch or CuPy."""

from .kinds import BFLOAT16, HOST, Array, Kind, Portable, kind_of, namespace, to_host

__all__ = ["BFLOAT16", "HOST", "Array", "Kind", "Portable", "kind_of", "namespace", "to_host"]
