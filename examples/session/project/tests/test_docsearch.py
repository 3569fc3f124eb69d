import itertools
import unittest

from docsearch.corpus import standard_library
from docsearch.index import Index, tokenize
from docsearch.spelling import edit_distance


class TestSpelling(unittest.TestCase):
    def test_known_distance(self):
        self.assertEqual(edit_distance("profile", "prolific"), 4)

    def test_triangle_inequality(self):
        words = tokenize("a sandbox runs code that nobody has read and bills for each second of memory and processor")
        for a, b, c in itertools.product(words, repeat=3):
            self.assertLessEqual(edit_distance(a, c), edit_distance(a, b) + edit_distance(b, c))


class TestSearch(unittest.TestCase):
    index: Index

    @classmethod
    def setUpClass(cls):
        cls.index = Index(standard_library("[ht]*.py"))

    def test_finds_a_function(self):
        self.assertIn("heapq.heappush", self.index.search("push item onto heap")[:5])

    def test_forgives_mistakes(self):
        self.assertEqual(self.index.search("temporery file"), self.index.search("temporary file"))
