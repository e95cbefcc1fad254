import pytest

from toolkit.arrays.hash_table import Table


@pytest.fixture
def launched(monkeypatch):
    """The names of the hash tables' kernels, as they are launched."""
    names, kernel = [], Table._kernel

    def noted(table, name):
        names.append(name)
        return kernel(table, name)

    monkeypatch.setattr(Table, "_kernel", noted)
    return names
