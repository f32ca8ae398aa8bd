"""The headings that NLM considers for every article. They are common, and flatter micro-F."""

CHECK_TAGS = {
    "D006801": "Humans",
    "D000818": "Animals",
    "D008297": "Male",
    "D005260": "Female",
    "D011247": "Pregnancy",
    "D007231": "Infant, Newborn",
    "D007223": "Infant",
    "D002675": "Child, Preschool",
    "D002648": "Child",
    "D000293": "Adolescent",
    "D055815": "Young Adult",
    "D000328": "Adult",
    "D008875": "Middle Aged",
    "D000368": "Aged",
    "D000369": "Aged, 80 and over",
    "D002415": "Cats",
    "D002417": "Cattle",
    "D002642": "Chick Embryo",
    "D004285": "Dogs",
    "D006168": "Guinea Pigs",
    "D006224": "Cricetinae",
    "D051379": "Mice",
    "D011817": "Rabbits",
    "D051381": "Rats",
    "D049690": "History, Ancient",
    "D049691": "History, Medieval",
    **{f"D0496{68 + k}": f"History, {15 + k}th Century" for k in range(6)},
    "D049674": "History, 21st Century",
}
_KEYS = {key.lower() for pair in CHECK_TAGS.items() for key in pair}


def is_check_tag(id_or_name: str) -> bool:
    return id_or_name.lower() in _KEYS
