"""Frequent itemsets, and the association rules among them."""

from fastml._base.publishing import publish
from fastml.association._mining import association_rules, frequent_itemsets
from fastml.association._results import Itemset, Itemsets, Rule, Rules

__all__ = ["Itemset", "Itemsets", "Rule", "Rules", "association_rules", "frequent_itemsets"]

publish(__name__)
