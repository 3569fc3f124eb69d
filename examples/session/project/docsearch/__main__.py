import sys

from .corpus import standard_library
from .index import Index


def main(queries: "list[str]") -> None:
    index = Index(standard_library())
    for query in queries:
        print(f"{query}: {', '.join(index.search(query)[:3])}")


main(sys.argv[1:])
