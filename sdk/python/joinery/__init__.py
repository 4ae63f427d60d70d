"""Logs events to Joinery, and pulls its datasets."""

from .client import Client
from .dataset import Dataset
from .http import Answer, JoineryError
from .sender import Problem, Report

__all__ = ["Answer", "Client", "Dataset", "JoineryError", "Problem", "Report"]
