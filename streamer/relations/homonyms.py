"""Gene names that MEDLINE mostly uses for something else."""

_ENGLISH = """
    ago aid air all amid apex apt arch arm arms art ask aura bad bank bars best bid bite blame
    blast bright cage call camel can cardinal cars cast cat cats cell chip clam clamp clock cocoa
    cod coil cope cord crest crop cryptic cut damage dams dance danger deepest digit ears end
    enigma era face fact fan fast fat fate fats fell find fish flame flap flash flip flower for
    fur fuse gap genesis get goat grasp great has hint his hits hole hub impact itch killer kit
    lab lag large led light lip lobe mail mark mass mater max men met mice minor nail nets nodal
    not nude nut odd opt out oval pace palm particle per pigs pilot pinch pins pole prey prism
    pros race ran rank ray rest rod sac scar sea sera set sex sharp she shot simple son spasm
    spatial spice spring star statin step stop tactile tag talk tank taps task thank tied toddler
    top trade trail traits trim tube twist type ups van was wave wire wise wish yes
"""
_ABBREVIATIONS = """
    16s aav als amp anova ca1 ca2 ca3 camp ccl4 cd2 cis co2 cox cpm dbp gad7 hba1 hk2 ldlc m6a mcs
    mg2 msc nps pc12 pc3 pk1 sars sds sf1 sma stat th1 thp1 trna tyr
"""
HOMONYMS = frozenset((_ENGLISH + _ABBREVIATIONS).split())
